# The API, the scheduler and migrations. Build from the repository's root.
FROM python:3.12.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/omnispool \
    && /opt/omnispool/bin/pip install --no-cache-dir \
        --constraint /source/cli/omnispool_cli/constraints.txt /source \
    && /opt/omnispool/bin/pip uninstall --yes uv py-rattler pip

FROM python:3.12.11-slim-bookworm
RUN useradd --uid 10001 --create-home omnispool
COPY --from=build /opt/omnispool /opt/omnispool
ENV PATH=/opt/omnispool/bin:$PATH
USER 10001
EXPOSE 8000
ENTRYPOINT ["omnispool"]
CMD ["api", "--host", "0.0.0.0"]
