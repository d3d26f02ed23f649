# SPDX-License-Identifier: BSD-2-Clause
"""Runs the generic cases of rdma-core's Python suite from where Debian installs it.

Prints "pass NAME", "skip NAME WHY" or "fail NAME" for each. Tracebacks go to standard error.
"""
import gzip
import importlib.machinery
import os
import re
import signal
import sys
import unittest

SUITE = sys.argv[1]
DEVICE = 'iwcm0'
VENDOR_SPECIFIC = re.compile(r'\.test_(mlx5|efa|cuda)')
CASE_TIMEOUT_S = 60


class CompressedLoader(importlib.machinery.SourceFileLoader):
    """Debian compresses the suite's larger files."""

    def get_data(self, path):
        with gzip.open(path) as file:
            return file.read()


def load_cases():
    machinery = importlib.machinery
    finder = machinery.FileFinder(SUITE, (machinery.SourceFileLoader, ['.py']),
                                  (CompressedLoader, ['.py.gz']))
    sys.path_importer_cache[SUITE] = finder
    sys.path.append(SUITE)
    machinery.SourceFileLoader('tests', f'{SUITE}/__init__.py').load_module()
    sys.argv[1:] = ['--dev', DEVICE]
    importlib.import_module('args_parser').parser.parse_args()
    for name in sorted(os.listdir(SUITE)):
        module = 'tests.' + name.split('.')[0]
        if name.startswith('test_') and not VENDOR_SPECIFIC.search(module):
            for group in unittest.defaultTestLoader.loadTestsFromName(module):
                yield from group


def run(case):
    signal.alarm(CASE_TIMEOUT_S)
    result = unittest.TestResult()
    case.run(result)
    for _, traceback in result.errors + result.failures:
        print(case.id(), traceback, file=sys.stderr)
    if result.wasSuccessful():
        print(*(['skip', case.id(), result.skipped[0][1]] if result.skipped else ['pass', case.id()]),
              file=verdicts, flush=True)
    return result.wasSuccessful()


sys.dont_write_bytecode = True
verdicts = os.fdopen(os.dup(sys.stdout.fileno()), 'w')
os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
cases = list(load_cases())
for each in cases:
    # In a process of its own, so that a crash fails that case alone.
    child = os.fork()
    if child == 0:
        os._exit(0 if run(each) else 1)
    if os.waitpid(child, 0)[1] != 0:
        print('fail', each.id(), file=verdicts, flush=True)
