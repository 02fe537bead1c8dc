# From the repository's root: docker build --file deploy/Dockerfile --tag toolgate:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock askama.toml README.md ./
COPY docs docs
COPY gateway gateway
COPY policies policies
RUN cargo build --release --locked

# It has a shell, for hooks and for `key_command`. Add the programs that yours need.
FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/toolgate /usr/local/bin/
RUN install -d -o 65532 -g 65532 -m 700 /var/lib/toolgate
USER 65532:65532
ENV TOOLGATE_CONFIG=/etc/toolgate/toolgate.toml TOOLGATE_LOG_FORMAT=json
EXPOSE 8787 8788
ENTRYPOINT ["toolgate"]
CMD ["serve"]
