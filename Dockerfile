FROM debian:bookworm-slim

# The sandbox sees /usr, so what is installed here is what repositories' tests can use:
#   docker build --build-arg TOOLCHAINS="nodejs npm golang-go" .
ARG TOOLCHAINS=""
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates git make python3 python3-venv tini $TOOLCHAINS \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS="postgres,s3,otlp"
COPY . /src
RUN python3 -m venv /opt/autodev \
    && /opt/autodev/bin/pip install --no-cache-dir --constraint /src/requirements.txt "/src[$EXTRAS]" \
    && ln -s /opt/autodev/bin/autodev /usr/local/bin/autodev \
    && rm -rf /src \
    && groupadd --gid 10001 autodev \
    && useradd --uid 10001 --gid 10001 --create-home autodev \
    && install -d -o autodev -g autodev -m 700 /data

USER 10001:10001
WORKDIR /home/autodev
ENV AUTODEV_DATA_DIR=/data AUTODEV_HOST=0.0.0.0 PORT=3000
VOLUME /data
EXPOSE 3000
HEALTHCHECK --start-period=60s CMD ["python3", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.environ['PORT']), 5); c.request('GET', '/api/health'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "--", "autodev"]
CMD ["serve"]
