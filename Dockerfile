# The server, for a CPU or, with `--gpus all`, a GPU. docs/serving.md says how to run it.
FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir /source \
    && useradd --create-home --uid 1000 barsmith \
    && install --directory --owner barsmith /data

USER barsmith
ENV BARSMITH_HOME=/data
VOLUME /data
EXPOSE 50051
ENTRYPOINT ["barsmith"]
# A container's loopback is out of reach. So this listens on every address, and will not start without a token.
CMD ["serve", "--host", "0.0.0.0", "--json"]
