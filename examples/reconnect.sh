#!/bin/bash
# Tests that a client gets over each of four faults:
#     iwcmctl run --private -- examples/reconnect.sh ./heartbeat 127.0.0.1 7471
set -eu
iwcmctl listen "$2:$3" >/dev/null &
trap 'kill $!' EXIT
iwcmctl wait --port "$3"

survives() {
	iwcmctl fault add "${@:4}" --count 1
	timeout 60 "$1" "$2" "$3"
	[[ -z $(iwcmctl fault list) ]] # the client has really met it
}

survives "$@" "$3" reject
survives "$@" "$3" completion --status retry_exc_err --skip 2
survives "$@" any call --name ibv_create_qp --errno ENOMEM
survives "$@" any call --name ibv_post_send --skip 3
