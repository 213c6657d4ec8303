#!/usr/bin/env bash
# Builds the last release, whose data the tests of upgrades open.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

conda_packages postgres postgresql=17
released_programs
