FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY migrations migrations
COPY models models
RUN python -m venv /opt/gravida \
    && /opt/gravida/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home gravida && install -d -o gravida -m 700 /data
COPY --from=build /opt/gravida /opt/gravida
ENV PATH=/opt/gravida/bin:$PATH GRAVIDA_HOME=/data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=20s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/ready', timeout=8)"]
CMD ["gravida", "serve", "--host", "0.0.0.0"]
