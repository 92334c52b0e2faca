# Any image with Rust 1.100, make, a C compiler and glibc 2.34 or later.
ARG BUILDER=docker.io/library/rust:1.100-bookworm

FROM ${BUILDER} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock Makefile ./
COPY benches benches
COPY src src
ARG PROFILE=dist
RUN make build PROFILE=$PROFILE && cp /etc/ssl/certs/ca-certificates.crt dist/

FROM scratch
COPY --from=build /src/dist/batchrun /src/dist/batchrun-agent /
# For the store's bucket.
COPY --from=build /src/dist/ca-certificates.crt /etc/ssl/certs/
USER 65532:65532
ENTRYPOINT ["/batchrun"]
