# One image for every service in docker-compose.yml.
FROM python:3.14-slim-trixie

RUN apt-get update \
    && apt-get install --yes --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/*

COPY . /usr/src/humdex
RUN pip install --no-cache-dir --constraint /usr/src/humdex/constraints.txt "/usr/src/humdex[cluster]"

# A new named volume takes its owner and mode from the folder that it covers.
RUN useradd --create-home --uid 10001 --user-group humdex \
    && install --directory --owner humdex --group humdex --mode 0700 \
        /data /data/library /data/secrets /data/redis /data/kernels

ENV NUMBA_CACHE_DIR=/data/kernels PYTHONUNBUFFERED=1
USER humdex
WORKDIR /home/humdex
CMD ["humdex-server", "--help"]
