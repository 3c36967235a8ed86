FROM python:3.12-slim AS build
COPY pyproject.toml README.md /src/
COPY auditor /src/auditor
COPY jobs /src/jobs
RUN python -m venv /opt/auditor && /opt/auditor/bin/pip install --no-cache-dir /src

FROM python:3.12-slim
COPY --from=build /opt/auditor /opt/auditor
COPY configs/default.toml configs/nightly.toml /etc/auditor/
# All that is written goes under /tmp, so the root can be read-only if /tmp is a volume.
ENV PATH=/opt/auditor/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    DASK_TEMPORARY_DIRECTORY=/tmp
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["auditor"]
CMD ["--help"]
