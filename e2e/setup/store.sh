#!/usr/bin/env bash
# Installs what the tests of the store, approvals and budgets need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

debian_packages zstd zstd
conda_packages postgres postgresql=17
conda_packages seaweedfs seaweedfs=4.18
debian_packages pgbouncer pgbouncer libc-ares2 libevent-2.1-7
