FROM python:3.11-slim

ENV NUMBA_CACHE_DIR=/var/cache/driftfit/numba \
    MPLCONFIGDIR=/var/cache/driftfit/matplotlib \
    DRIFTFIT_DATA_DIR=/data

RUN --mount=type=bind,target=/source,rw \
    pip install --no-cache-dir -c /source/requirements.txt /source \
    && useradd --system --uid 10001 --create-home driftfit \
    && install -d -o driftfit /data /var/cache/driftfit

USER 10001
WORKDIR /data

# Compiles the numerical loops into the image, so that a container is ready in seconds.
RUN python -c "from driftfit.worker.compute import warm_up; warm_up()"

VOLUME /data
EXPOSE 8000
ENTRYPOINT ["driftfit"]
CMD ["serve", "--host", "0.0.0.0"]
