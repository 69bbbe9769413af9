# MinIO from conda-forge: the same package and version that the tests run.
FROM mambaorg/micromamba:2.3.2
ARG MINIO_VERSION
RUN micromamba install -y -n base -c conda-forge "minio-server=${MINIO_VERSION}" curl \
    && micromamba clean -y --all \
    && mkdir "/home/${MAMBA_USER}/data"
ENV PATH=/opt/conda/bin:$PATH
WORKDIR /home/$MAMBA_USER/data
# A folder at the top of the drive is a bucket. One that exists is left as it is.
CMD ["sh", "-c", "mkdir -p \"$BUCKET\" && exec minio server . --console-address :9001"]
