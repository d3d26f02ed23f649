# An image with iwcm under /usr/local. See docs/ci.md.

FROM debian:12-slim AS build
WORKDIR /src
# Alone at first, so that a change to the source does not fetch the packages again.
COPY scripts/common.sh scripts/
RUN bash -ec '. scripts/common.sh; install_missing'
COPY . .
RUN ./autogen.sh && ./configure --disable-dependency-tracking && make -j "$(nproc)" dist-bin \
	&& mkdir /tree && tar -xf iwcm-*-linux-*.tar.gz -C /tree --strip-components=1

FROM debian:12-slim
RUN apt-get -qq update \
	&& DEBIAN_FRONTEND=noninteractive apt-get -qqy --no-install-recommends install \
		libevent-core-2.1-7 libibverbs1 libinih1 libisal2 libjansson4 libssl3 libsystemd0 \
		ibverbs-utils rdmacm-utils \
	&& rm -rf /var/lib/apt/lists/*
COPY --from=build /tree /usr/local
RUN ldconfig
