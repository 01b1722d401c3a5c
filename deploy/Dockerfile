# From the repository's root: docker build -f deploy/Dockerfile -t greentic .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package greentic --bin greentic && mkdir /home/greentic

# The C library and CA certificates, with no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/greentic /usr/local/bin/greentic
COPY --from=build --chown=65532:65532 /home/greentic /var/lib/greentic
# The audit log and waiting approvals are kept here, beside compiled code. Mount a volume to keep them.
ENV GREENTIC_HOME=/var/lib/greentic
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["greentic"]
CMD ["--help"]
