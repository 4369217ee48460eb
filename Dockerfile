FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path es-pipe-cli --root image
RUN for name in espipe es-bulk-loader es2loki; do ln -s es-pipe "image/bin/$name"; done && mkdir image/work

# glibc and CA certificates; no shell and no package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/image/bin/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /src/image/work /work
WORKDIR /work
USER 65532:65532
ENTRYPOINT ["es-pipe"]
