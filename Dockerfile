FROM python:3.14-slim-trixie AS build
RUN python -m venv /opt/annealed
WORKDIR /source
# The dependencies change less often than the source, so they get a layer of their own.
COPY requirements/runtime.txt ./
RUN /opt/annealed/bin/pip install --no-cache-dir --requirement runtime.txt
COPY pyproject.toml README.md ./
COPY engine engine
COPY migrations migrations
COPY service service
RUN /opt/annealed/bin/pip install --no-cache-dir --no-deps .

FROM python:3.14-slim-trixie
# e2fsprogs has chattr, for the service `s3-volume` of docker-compose.yml.
RUN apt-get update && apt-get install --yes --no-install-recommends e2fsprogs \
    && rm -r /var/lib/apt/lists \
    && useradd --uid 10001 --create-home annealed \
    && install --directory --owner annealed --group annealed --mode 700 /data
COPY --from=build /opt/annealed /opt/annealed
ENV PATH=/opt/annealed/bin:$PATH ANNEALED_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-m", "annealed.processes.readiness"]
ENTRYPOINT ["annealed"]
CMD ["serve", "--host", "0.0.0.0"]
