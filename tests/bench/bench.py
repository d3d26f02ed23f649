# SPDX-License-Identifier: BSD-2-Clause
"""Runs us and each peer in turn, round after round, and prints medians, spread and ratios."""
import argparse
import contextlib
import html
import os
import re
import statistics
import subprocess
import sys
import tempfile

import measures

PEER = os.path.join(os.path.dirname(os.path.abspath(__file__)), '..', 'interop', 'siw-peer')


def parse_arguments():
    parser = argparse.ArgumentParser(prog='scripts/bench', description=__doc__)
    parser.add_argument('--rounds', type=int, default=5)
    parser.add_argument('--only', metavar='REGEX', default='', help='measure only what matches')
    parser.add_argument('--chart', metavar='FILE', help='draw the ratios, as SVG')
    parser.add_argument('--guest', action='store_true', help='measure beside siw in QEMU instead; needs root')
    return parser.parse_args()


def take_samples(chosen, rounds, daemons):
    samples = {name: [] for name in chosen}
    for number in range(rounds):
        print(f'Round {number + 1} of {rounds}', file=sys.stderr)
        for name, (_, measure) in chosen.items():
            samples[name].append(measure(daemons))
    return samples


def figure(value):
    return f'{value:,.0f}' if value >= 100 else f'{value:.3g}'


def print_figures(chosen, samples):
    print('| Measure | Median | Lowest | Highest | Unit |\n|---|--:|--:|--:|---|')
    for name, values in samples.items():
        print(f'| {name} | {figure(statistics.median(values))} | {figure(min(values))} | '
              f'{figure(max(values))} | {chosen[name][0]} |')


class Comparison:
    """A machine's speed drifts, so each ratio is taken within one round."""

    def __init__(self, ours, theirs, bound, chosen, samples):
        self.label, self.bound = f'{ours} / {theirs}', bound
        self.ratios = [a / b for a, b in zip(samples[ours], samples[theirs])]
        self.median = statistics.median(self.ratios)
        self.is_time = chosen[ours][0].startswith('us')
        self.met = self.median <= bound if self.is_time else self.median >= bound
        self.target = f'{"at most" if self.is_time else "at least"} {bound}'


def print_ratios(comparisons):
    print('\n| Ratio | Median | Lowest | Highest | Target | Met |\n|---|--:|--:|--:|---|---|')
    for each in comparisons:
        print(f'| {each.label} | {each.median:.2f} | {min(each.ratios):.2f} | {max(each.ratios):.2f} | '
              f'{each.target} | {"yes" if each.met else "**no**"} |')


def draw_row(each, y, left, scale):
    def x(ratio):
        return f'{left + ratio * scale:.1f}'

    return (f'<text x="{left - 8}" y="{y + 4}" text-anchor="end">{html.escape(each.label)}</text>'
            f'<rect x="{left}" y="{y - 7}" width="{each.median * scale:.1f}" height="14" '
            f'fill="{"#6fa8dc" if each.met else "#f0a050"}"/>'
            f'<path d="M{x(min(each.ratios))} {y}H{x(max(each.ratios))}" stroke="#555"/>'
            f'<path d="M{x(each.bound)} {y - 10}v20" stroke="black" stroke-width="2"/>'
            f'<text x="{float(x(max(*each.ratios, each.bound))) + 6}" y="{y + 4}">{each.median:.2f}</text>')


def draw(comparisons):
    left, width, step = 370, 400, 24
    lines, y = [], 0
    for is_time, title in [(True, 'Times: shorter is better'), (False, 'Rates: longer is better')]:
        group = [each for each in comparisons if each.is_time == is_time]
        y += step + 6
        lines.append(f'<text x="{left}" y="{y}" font-weight="bold">{title}</text>')
        for each in group:
            y += step
            lines.append(draw_row(each, y, left, width / max(max(*c.ratios, c.bound) for c in group)))
    y += step + 6
    lines.append(f'<text x="10" y="{y}">Bar: the median ratio, orange if it misses its target. '
                 'Thin line: lowest to highest. Black mark: the target.</text>')
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 50}" height="{y + 14}" '
            'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="white"/>\n' +
            '\n'.join(lines) + '\n</svg>\n')


def main():
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        available = measures.MEASURES
        if arguments.guest:
            os.environ['SIW_PEER_NAME'] = f'iwcm-bench-{os.getpid()}'
            stack.callback(measures.run, [PEER, 'down'])
            measures.run([PEER, 'up'])
            available = measures.in_guest(PEER)
        chosen = {name: each for name, each in available.items() if re.search(arguments.only, name)}
        if not chosen or arguments.rounds < 1:
            raise RuntimeError('there is nothing to measure')
        samples = take_samples(chosen, arguments.rounds, measures.Daemons(stack, directory))
    comparisons = [Comparison(*target, chosen, samples) for target in measures.TARGETS
                   if target[0] in chosen and target[1] in chosen]
    print_figures(chosen, samples)
    if comparisons:
        print_ratios(comparisons)
    if arguments.chart:
        with open(arguments.chart, 'w') as file:
            file.write(draw(comparisons))


try:
    main()
except (RuntimeError, OSError, re.error, subprocess.TimeoutExpired) as error:
    sys.exit(f'bench: {error}')
