# SPDX-License-Identifier: BSD-2-Clause
"""What the benchmark measures, and how each program is run and read."""
import contextlib
import json
import os
import random
import re
import subprocess
import time

PATIENCE_S = 120
MB_PER_MIB = 1.048576  # perftest and UCX say MB for 2^20 bytes
BULK = 65536
HUGE = 1 << 20
SMALL = 64


def run(words, env=None):
    result = subprocess.run(words, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                            timeout=PATIENCE_S)
    if result.returncode != 0:
        raise RuntimeError(f'{" ".join(words)} failed:\n{result.stdout}{result.stderr}')
    return result.stdout


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError(f'gave up waiting for {what}')
        time.sleep(0.01)


@contextlib.contextmanager
def background(words, env=None):
    with subprocess.Popen(words, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def pair(server, client, env=None, client_env=None):
    """Returns the client's output. Both commands are strings, with {port} in them."""
    port = random.randrange(10000, 30000)
    while run(['ss', '-Htan', f'sport = :{port}']):
        port += 1
    with background(server.format(port=port).split(), env):
        wait_for(lambda: run(['ss', '-Hltn', f'sport = :{port}']), server)
        return run(client.format(port=port).split(), client_env or env)


def last_row(output, pattern):
    rows = [line.split() for line in output.splitlines() if re.match(pattern, line)]
    if not rows:
        raise RuntimeError(f'no result in:\n{output}')
    return rows[-1]


class Daemons:
    """One iwcmd for each set of settings, started when it is first asked for."""

    def __init__(self, stack, directory):
        self.stack, self.directory, self.environments = stack, directory, {}

    def certificate_and_key(self):
        key, certificate = f'{self.directory}/key.pem', f'{self.directory}/certificate.pem'
        if not os.path.exists(key):
            run(['openssl', 'req', '-x509', '-newkey', 'ed25519', '-noenc', '-subj', '/CN=benchmark',
                 '-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', certificate])
        return certificate, key

    def tls_settings(self):
        certificate, key = self.certificate_and_key()
        return ['tls.ports=all', f'tls.key={key}', f'tls.certificate={certificate}',
                f'tls.authority={certificate}']

    def environment(self, name):
        if name not in self.environments:
            settings = self.tls_settings() if name.startswith('tls') else {
                'shm': ['loopback.data=shm'],
                'shm-ring': ['loopback.data=shm', 'loopback.direct=no'],
                'tcp': ['loopback.data=tcp'],
                'tcp-crc-copy': ['loopback.data=tcp', 'data.crc_copy=yes'],
                'tcp-mss': ['loopback.data=tcp', 'data.fpdu=mss'],
                'tcp-no-crc': ['loopback.data=tcp', 'mpa.crc=no'],
            }[name]
            socket = f'{self.directory}/{name}'
            self.stack.enter_context(background(['iwcmd', '-c', '/dev/null', '-s', socket] +
                                                [f'-o{setting}' for setting in settings]))
            wait_for(lambda: os.path.exists(socket), 'iwcmd')
            self.environments[name] = dict(os.environ, IWCM_SOCKET=socket)
        return self.environments[name]


def perftest_figure(output, unit):
    row = last_row(output, r' *\d+ +\d+ +[\d.]+ ')
    column, scale = {'MB/s': (3, MB_PER_MIB), 'M/s': (4, 1), 'us': (4, 1), 'us, mean': (5, 1)}[unit]
    return float(row[column]) * scale


def perftest(daemon, words, unit):
    def measure(daemons):
        command = f'iwcmctl run -- {words} -F -p {{port}}'
        client = daemons.environment('tls-client' if daemon == 'tls' else daemon)
        return perftest_figure(pair(command, f'{command} 127.0.0.1', daemons.environment(daemon), client), unit)
    return unit, measure


def at_ethernet_mtu(daemon, words):
    """On the loopback interface of a network namespace of its own."""
    def measure(daemons):
        command = f'iwcmctl run -- {words} -F -p 18515'
        script = (f'ip link set lo up mtu 1500 && {{ {command} >/dev/null & '
                  f'until ss -Hltn | grep -q .; do sleep 0.01; done; {command} 127.0.0.1 && wait; }}')
        return perftest_figure(run(['unshare', '-rn', 'sh', '-c', script], daemons.environment(daemon)), 'MB/s')
    return 'MB/s', measure


def set_up(way, in_flight, daemon='shm'):
    def measure(daemons):
        words = ['iwcmctl', 'run', '--'] * (way == 'rdmacm') + ['setup', way, '2000', str(in_flight)]
        return float(run(words, daemons.environment(daemon)))
    return 'us', measure


def scaling(what, count, unit):
    def measure(daemons):
        return float(run(['iwcmctl', 'run', '--', 'scaling', what, str(count)], daemons.environment('shm')))
    return unit, measure


def iperf3(_):
    output = pair('iperf3 -s -1 -B 127.0.0.1 -p {port}', 'iperf3 -c 127.0.0.1 -p {port} -t 1 -J')
    return json.loads(output)['end']['sum_received']['bits_per_second'] / 8e6


def sockperf(_):
    options = '--tcp --nonblocked -i 127.0.0.1 -p {port}'
    output = pair(f'sockperf server {options}', f'sockperf ping-pong {options} -m {SMALL} -t 1')
    return float(last_row(output, r'.*percentile 50\.000')[-1])


def floor(way):
    return 'us', lambda _: float(run(['floors', way]))


def tls_stream(daemons):
    return float(run(['tls_stream', *daemons.certificate_and_key()]))


def ucx_figure(output, unit):
    column, scale = {'us': (2, 1), 'MB/s': (6, MB_PER_MIB), 'M/s': (8, 1e-6)}[unit]
    return float(last_row(output, 'Final:')[column]) * scale


def ucx(transport, test, size, count, unit):
    def measure(_):
        env = dict(os.environ, UCX_TLS=transport, UCX_NET_DEVICES='lo')
        return ucx_figure(pair('ucx_perftest -p {port}',
                               f'ucx_perftest 127.0.0.1 -p {{port}} -t {test} -s {size} -n {count} -w 1000', env), unit)
    return unit, measure


def ucx_on_two_hosts(transport, device, prefix=''):
    def measure(_):
        script = os.path.join(os.path.dirname(os.path.abspath(__file__)), 'two_hosts.sh')
        command = f'UCX_TLS={transport} UCX_NET_DEVICES={device} {prefix} ucx_perftest'
        return ucx_figure(run(['unshare', '-rnm', script, command,
                               f'{command} 198.51.100.1 -t tag_lat -s {SMALL} -n 20000 -w 1000']), 'us')
    return 'us', measure


def libfabric(_):
    options = f'-p tcp -d lo -e msg -S {SMALL} -I 30000'
    output = pair(f'fi_pingpong {options} -B {{port}}', f'fi_pingpong {options} -P {{port}} 127.0.0.1')
    return float(last_row(output, f'{SMALL} ')[6])


WRITE_BW = f'ib_write_bw -R -s {BULK} -N'
# A Write completes once it is queued, so this counts only after a second, when the queues are full.
MANY_QPS = f'{WRITE_BW} -q 256 -D 3 -f 1'
WRITE_RATE = 'ib_write_bw -R -s 8 -N -n 1000000'
SEND_LAT = f'ib_send_lat -R -s {SMALL} -n 30000'

# In the order in which each round runs them, so that those which are compared run close together.
MEASURES = {
    'set-up, bare TCP': set_up('tcp', 1),
    'set-up, libiwcm': set_up('iwcm', 1),
    'set-up, librdmacm over TCP': set_up('rdmacm', 1, 'tcp'),
    'set-up, librdmacm over shm': set_up('rdmacm', 1),
    'set-up 64, bare TCP': set_up('tcp', 64),
    'set-up 64, libiwcm': set_up('iwcm', 64),
    'set-up 64, librdmacm over TCP': set_up('rdmacm', 64, 'tcp'),
    'set-up 64, librdmacm over shm': set_up('rdmacm', 64),
    'write_bw TCP, no CRC': perftest('tcp-no-crc', f'{WRITE_BW} -n 30000', 'MB/s'),
    'write_bw TCP': perftest('tcp', f'{WRITE_BW} -n 30000', 'MB/s'),
    'write_bw TCP, 1 MiB': perftest('tcp', f'ib_write_bw -R -s {HUGE} -N -n 2000', 'MB/s'),
    'iperf3': ('MB/s', iperf3),
    'read_bw TCP': perftest('tcp', f'ib_read_bw -R -s {BULK} -N -n 15000', 'MB/s'),
    'read_bw TCP, 1 MiB': perftest('tcp', f'ib_read_bw -R -s {HUGE} -N -n 1000', 'MB/s'),
    'write_bw TCP, CRC of a copy': perftest('tcp-crc-copy', f'{WRITE_BW} -n 30000', 'MB/s'),
    'write_bw TCP, 256 QPs': perftest('tcp', MANY_QPS, 'MB/s'),
    'write_bw TCP, MTU 1500': at_ethernet_mtu('tcp', f'{WRITE_BW} -n 15000'),
    "write_bw TCP, MTU 1500, a stranger's FPDUs": at_ethernet_mtu('tcp-mss', f'{WRITE_BW} -n 15000'),
    'UCX tag_bw TCP': ucx('tcp', 'tag_bw', BULK, 10000, 'MB/s'),
    'send_lat TCP': perftest('tcp', SEND_LAT, 'us'),
    'sockperf': ('us', sockperf),
    'UCX tag_lat TCP': ucx('tcp', 'tag_lat', SMALL, 30000, 'us'),
    'send_lat TCP, mean': perftest('tcp', SEND_LAT, 'us, mean'),
    'libfabric TCP': ('us, mean', libfabric),
    'write_lat TCP': perftest('tcp', f'ib_write_lat -R -s {SMALL} -n 1000', 'us'),
    'message rate TCP': perftest('tcp', WRITE_RATE, 'M/s'),
    # Each needs a daemon of its own. A shared one would join the two by a socket pair.
    'UCX tag_lat on iwcm, two hosts': ucx_on_two_hosts('rc_v,ud_v', 'iwcm0:1', 'iwcmctl run --private --as roce --'),
    'UCX tag_lat on TCP, two hosts': ucx_on_two_hosts('tcp', 'veth'),
    'write_bw shm, 256 QPs': perftest('shm', MANY_QPS, 'MB/s'),
    'write_bw shm': perftest('shm', f'{WRITE_BW} -n 60000', 'MB/s'),
    'write_bw shm, by the ring': perftest('shm-ring', f'{WRITE_BW} -n 60000', 'MB/s'),
    'UCX tag_bw posix and cma': ucx('posix,cma', 'tag_bw', BULK, 30000, 'MB/s'),
    'UCX put_bw posix': ucx('posix', 'ucp_put_bw', BULK, 30000, 'MB/s'),
    'write_bw shm, 1 MiB': perftest('shm', f'ib_write_bw -R -s {HUGE} -N -n 4000', 'MB/s'),
    'UCX tag_bw posix and cma, 1 MiB': ucx('posix,cma', 'tag_bw', HUGE, 2000, 'MB/s'),
    'read_bw shm': perftest('shm', f'ib_read_bw -R -s {BULK} -N -n 30000', 'MB/s'),
    'message rate shm': perftest('shm', WRITE_RATE, 'M/s'),
    'UCX message rate posix': ucx('posix', 'tag_bw', 8, 2000000, 'M/s'),
    'send_lat shm': perftest('shm', SEND_LAT, 'us'),
    'UCX tag_lat posix': ucx('posix', 'tag_lat', SMALL, 300000, 'us'),
    'send_lat shm, by hand': perftest('shm', f'ib_send_lat -s {SMALL} -n 30000', 'us'),
    'send_lat shm, events': perftest('shm', f'{SEND_LAT} -e', 'us'),
    'bare eventfd': floor('eventfd'),
    'write_lat shm': perftest('shm', f'ib_write_lat -R -s {SMALL} -n 5000', 'us'),
    'write_lat shm, 8 bytes': perftest('shm', 'ib_write_lat -R -s 8 -n 5000', 'us'),
    'write_lat shm, 2 bytes': perftest('shm', 'ib_write_lat -R -s 2 -n 1000', 'us'),
    'write_lat shm, by the ring': perftest('shm-ring', f'ib_write_lat -R -s {SMALL} -n 1000', 'us'),
    'bare process_vm_writev': floor('write'),
    'UCX put_lat posix': ucx('posix', 'ucp_put_lat', SMALL, 300000, 'us'),
    'read_lat shm': perftest('shm', f'ib_read_lat -R -s {SMALL} -n 5000', 'us'),
    'bare process_vm_readv': floor('read'),
    'Send latency, alone': scaling('idle', 0, 'us'),
    'Send latency, 1,000 idle QPs': scaling('idle', 1000, 'us'),
    'Send rate, one thread': scaling('threads', 1, 'M/s'),
    'Send rate, two threads': scaling('threads', 2, 'M/s'),
    'write_bw TLS': perftest('tls', f'{WRITE_BW} -n 5000', 'MB/s'),
    'bare OpenSSL': ('MB/s', tls_stream),
    'send_lat TLS': perftest('tls', f'ib_send_lat -R -s {SMALL} -n 1000', 'us'),
}

# Ours, the peer's, and the bound on their ratio: from above for times, from below for rates.
TARGETS = [
    ('send_lat shm', 'UCX tag_lat posix', 1),
    ('write_lat shm', 'bare process_vm_writev', 1.3),
    ('read_lat shm', 'bare process_vm_readv', 1.5),
    ('send_lat shm, events', 'bare eventfd', 1.4),
    ('message rate shm', 'UCX message rate posix', 0.8),
    ('write_bw shm', 'UCX tag_bw posix and cma', 1.5),
    ('write_bw shm, 1 MiB', 'UCX tag_bw posix and cma, 1 MiB', 1.5),
    ('write_bw shm, 256 QPs', 'write_bw shm', 0.9),
    ('Send latency, 1,000 idle QPs', 'Send latency, alone', 1.2),
    ('Send rate, two threads', 'Send rate, one thread', 1.6),
    ('send_lat TCP', 'sockperf', 1.1),
    ('send_lat TCP', 'UCX tag_lat TCP', 0.85),
    ('send_lat TCP, mean', 'libfabric TCP', 0.9),
    ('UCX tag_lat on iwcm, two hosts', 'UCX tag_lat on TCP, two hosts', 1.1),
    ('write_bw TCP', 'iperf3', 1.1),
    ('write_bw TCP, 1 MiB', 'iperf3', 1.1),
    ('read_bw TCP', 'iperf3', 1.1),
    ('read_bw TCP, 1 MiB', 'iperf3', 1.1),
    ('write_bw TCP', 'UCX tag_bw TCP', 1.3),
    ('write_bw TCP, 256 QPs', 'write_bw TCP', 0.9),
    ('write_bw TLS', 'bare OpenSSL', 0.7),
    ('set-up, libiwcm', 'set-up, bare TCP', 2.5),
    ('set-up, librdmacm over TCP', 'set-up, bare TCP', 3.5),
    ('set-up, librdmacm over shm', 'set-up, bare TCP', 3.5),
    ('set-up 64, libiwcm', 'set-up 64, bare TCP', 2.5),
    ('set-up 64, librdmacm over TCP', 'set-up 64, bare TCP', 3.5),
    ('set-up 64, librdmacm over shm', 'set-up 64, bare TCP', 3.5),
]


def in_guest(peer):
    """The same programs inside the siw guest, on its own address: on siw, and on us over TCP."""
    share = run([peer, 'share']).strip()
    run(['cp', '-a', os.environ['BENCH_PREFIX'], f'{share}/iwcm'])
    run([peer, 'mode', 'crc'])
    socket = '-s /dev/shm/iwcm.sock'
    run([peer, 'guest', 'sh', '-c',
         f'{share}/iwcm/sbin/iwcmd --on-demand -c /dev/null {socket} -o loopback.data=tcp -o timeouts.idle=60min'])

    def on(prefix, words, unit):
        def measure(_):
            port = random.randrange(10000, 30000)
            command = f'{prefix} {words} -F -p {port}'
            script = (f'{command} >/dev/null & until ss -Hltn "sport = :{port}" | grep -q .; do sleep 0.1; done; '
                      f'{command} 198.51.100.2 && wait')
            return perftest_figure(run([peer, 'guest', 'sh', '-c', script]), unit)
        return unit, measure

    return {f'guest {name}, {device}': on(prefix, words, unit)
            for name, words, unit in [('write_bw', f'{WRITE_BW} -n 1000', 'MB/s'),
                                      ('send_lat', f'ib_send_lat -R -s {SMALL} -n 1000', 'us')]
            for device, prefix in [('siw', ''), ('iwcm', f'{share}/iwcm/bin/iwcmctl {socket} run --')]}
