#!/usr/bin/env bash
# Installs what the tests of Custody on a real cluster need.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

[[ -n ${CUSTODY_IMAGE-} ]] || "$E2E/local-cluster" install
