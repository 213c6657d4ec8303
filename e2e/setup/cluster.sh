#!/usr/bin/env bash
# Installs what the tests of Custody on a real cluster need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

conda_packages postgres postgresql=17
debian_packages lua lua5.1
