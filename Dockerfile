# docker build --target operator -t custody-operator:0.1.0 .
# docker build --target gateway -t custody:0.1.0 .
ARG BUILD_IMAGE=rust:1-bookworm
ARG BASE_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --config .cargo/static.toml --package custody --package custody-operator \
    && mkdir target/programs \
    && cp target/*/release/custody target/*/release/custody-operator target/programs

FROM ${BASE_IMAGE} AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
ENV PATH=/usr/local/bin:/usr/bin:/bin
# A number, so that the kubelet can tell that it is not root. Any other user works too.
USER 65532:65532

FROM base AS operator
COPY --from=build /source/target/programs/custody-operator /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/custody-operator"]

FROM base AS gateway
COPY --from=build /source/target/programs/custody /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/custody"]
