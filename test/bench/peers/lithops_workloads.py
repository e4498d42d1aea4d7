"""The scheduling workloads on Lithops in localhost mode. Arguments: workload, input, output, size."""

import sys

import lithops

workload, _, _, size = sys.argv[1:]

# Given in full, so that Lithops reads no configuration file and reaches no cloud.
CONFIG = {
    "lithops": {"backend": "localhost", "storage": "localhost", "data_cleaner": False, "log_level": "WARNING"},
    "localhost": {"runtime": sys.executable, "worker_processes": 2},
}


def identity(value):
    return value


with lithops.FunctionExecutor(config=CONFIG) as executor:

    def job(items):
        return executor.get_result(executor.map(identity, items), show_progressbar=False)

    if workload == "empty-tasks":
        print(len(job(range(int(size)))))
    else:
        print(sum(sum(job([number, 1])) for number in range(int(size))))
