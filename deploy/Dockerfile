# From the root of the checkout: docker build --file deploy/Dockerfile --tag lobula:0.1.0 .
FROM debian:12-slim AS build
# Before the sources, so that a change to them does not fetch these again.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-pip
ARG CUDA_LIBRARIES="nvidia-cuda-nvrtc-cu12 nvidia-nvjpeg-cu12"
RUN pip install --no-cache-dir --target /cuda $CUDA_LIBRARIES
COPY . /src
RUN /src/scripts/package deb

FROM debian:12-slim
# Where pip would have put them, which is among the places that Lobula looks in.
COPY --from=build /cuda /usr/local/lib/python3/dist-packages
COPY --from=build /src/build/packages /packages
RUN apt-get update && apt-get install -y --no-install-recommends /packages/*.deb && rm -r /var/lib/apt/lists/*
# Any user may write there.
ENV LOBULA_CACHE=/tmp/lobula
# Older releases of NVIDIA's container runtime leave CUDA's library out without this.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000:1000
EXPOSE 8000 8001 8002
ENTRYPOINT ["lobula", "serve", "--host=0.0.0.0"]
CMD ["--model-repository=/models"]
