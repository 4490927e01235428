# Debian's llama.cpp. BASE is the stage `python` of Dockerfile.
ARG BASE
FROM ${BASE} AS llamacpp
RUN apt-get install -y --no-install-recommends llama.cpp-tools \
 && apt-get clean && rm -rf /var/lib/apt/lists/* /usr/share/doc /usr/share/locale
