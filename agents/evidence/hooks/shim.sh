#!/bin/sh
# Stands in for a program on PATH, to add what an environment variable cannot.
name=${0##*/}
hooks=${0%/bin/*}
program=$(PATH=${PATH#*"$hooks/bin:"} command -v "$name")

if [ "$name" != cargo ]; then
    # A command such as `PYTHONPATH=src python -m unittest` has dropped the hook.
    case ":${PYTHONPATH:-}:" in
    *":$hooks/python:"*) ;;
    *) export PYTHONPATH="$hooks/python${PYTHONPATH:+:$PYTHONPATH}" ;;
    esac
elif [ "${1:-}" = test ]; then
    shift
    for argument; do
        shift
        case $argument in -q | --quiet | --no-fail-fast) ;; *) set -- "$@" "$argument" ;; esac
    done
    set -- test --no-fail-fast "$@"
fi
exec "$program" "$@"
