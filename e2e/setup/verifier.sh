#!/usr/bin/env bash
# Installs what the tests of the run verifier need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"
