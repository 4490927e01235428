# The container with the registry, the hub and the apt repositories. BASE is the stage `bare` of Dockerfile.
ARG BASE
FROM ${BASE} AS services
RUN apt-get install -y --no-install-recommends docker-registry apache2-utils openssl && apt-get clean
CMD ["/opt/lab/services.sh"]
STOPSIGNAL SIGKILL
