# A machine on which .ci/run passes, for runners that are not Debian 12.
FROM rust:1.95-bookworm
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN apt-get update \
    && apt-get install --yes --no-install-recommends e2fsprogs iproute2 jq procps python3-venv \
    && rustup component add clippy rustfmt \
    && git config --global --add safe.directory /source
