# From the repository's root: docker build -f docker/Dockerfile -t stemd .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
COPY scripts/packages/build.apt /tmp/
RUN sed -i 's/^Types: deb$/Types: deb deb-src/' /etc/apt/sources.list.d/*.sources \
    && apt-get update \
    && apt-get install -y --no-install-recommends $(grep -Ev '^lib(av|sw)' /tmp/build.apt) \
        clang-22 libmp3lame-dev libopus-dev zlib1g-dev
COPY docker/build-ffmpeg codec/decode.c /tmp/
RUN /tmp/build-ffmpeg /tmp/decode.c /staged/usr/local
WORKDIR /source
COPY . .
# Debian 12's own GCC is too old for C23.
RUN make -s -j"$(nproc)" CC=clang-22 install-program DESTDIR=/staged

FROM ${BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libdeflate0 \
        libfftw3-double3 libfftw3-single3 libglib2.0-0 libjansson4 liblapacke libmicrohttpd12 \
        libmp3lame0 libopenblas0-pthread libopus0 libpq5 libsoxr0 libsqlite3-0 \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
    && useradd --uid 10001 --home-dir /data --create-home --skel /dev/null stemd \
    && install -d -o stemd /models
COPY --from=build /staged/ /
RUN ldconfig
USER 10001
WORKDIR /data
VOLUME /data
# This address is not loopback, so the server starts only with STEMD_API_KEYS or STEMD_OPEN=true.
ENV STEMD_LISTEN=0.0.0.0:8080 STEMD_DATA_DIR=/data STEMD_MODELS_DIR=/models
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s \
    CMD curl -fsS --noproxy '*' "http://127.0.0.1:${STEMD_LISTEN##*:}/readyz"
ENTRYPOINT ["stemd"]
CMD ["serve"]
