# docker build --target operator -t custody-operator:0.1.0 .
# docker build --target gateway -t custody:0.1.0 .
ARG BUILD_IMAGE=rust:1-bookworm
ARG BASE_IMAGE=scratch

FROM ${BUILD_IMAGE} AS source
WORKDIR /source
COPY . .

FROM source AS build-gateway
RUN cargo build --locked --release --config .cargo/static.toml --package custody \
    && cp target/*/release/custody target/*/release/custody-gateway /usr/local/bin/

# The operator keeps a panic to one resource, so it must unwind. One that would abort says so in its help.
FROM source AS build-operator
RUN cargo build --locked --profile operator --config .cargo/static.toml --package custody-operator \
    && cp target/*/operator/custody-operator /usr/local/bin/ \
    && custody-operator --help >help.txt \
    && ! grep 'aborts on a panic' help.txt

FROM ${BASE_IMAGE} AS base
COPY --from=source /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
ENV PATH=/usr/local/bin:/usr/bin:/bin
# A number, so that the kubelet can tell that it is not root. Any other user works too.
USER 65532:65532

FROM base AS operator
COPY --from=build-operator /usr/local/bin/custody-operator /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/custody-operator"]

FROM base AS gateway
# `custody pod` replaces itself with `custody-gateway`, which takes less memory.
COPY --from=build-gateway /usr/local/bin/custody /usr/local/bin/custody-gateway /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/custody"]
