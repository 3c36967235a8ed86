FROM python:3.12-slim AS base
# The routines are compiled for no processor in particular, since the node is not the machine that builds the image.
ENV PATH=/opt/auditor/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/auditor/routines \
    NUMBA_CPU_NAME=generic

FROM base AS build
COPY pyproject.toml README.md /src/
COPY auditor /src/auditor
COPY jobs /src/jobs
RUN python -m venv /opt/auditor && /opt/auditor/bin/pip install --no-cache-dir /src
COPY scripts/precompile.py /src/scripts/
COPY tests/snapshots /src/tests/snapshots
RUN python /src/scripts/precompile.py && chmod -R a+rX /opt/auditor/routines

FROM base
COPY --from=build /opt/auditor /opt/auditor
COPY configs/default.toml configs/nightly.toml /etc/auditor/
# All that is written goes under /tmp, so the root can be read-only if /tmp is a volume.
ENV HOME=/tmp \
    DASK_TEMPORARY_DIRECTORY=/tmp \
    NUMBA_CACHE_LOCATOR_CLASSES=auditor.algorithms.prebuilt.ReadOnlyCache
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["auditor"]
CMD ["--help"]
