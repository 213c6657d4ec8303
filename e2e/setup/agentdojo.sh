#!/usr/bin/env bash
# Installs what the replay of the AgentDojo benchmark needs.
# shellcheck source=e2e/install.sh
source "$(dirname "$0")/../install.sh"

python_packages agentdojo
