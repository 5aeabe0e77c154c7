// A 3x3 box blur with clamped edges.
struct Image {
    const int* pixels;
    int width, height;
};

__device__ int clamp_index(int i, int size) { return i < 0 ? 0 : i >= size ? size - 1 : i; }

__device__ int pixel(const Image& image, int x, int y) {
    return image.pixels[clamp_index(y, image.height) * image.width + clamp_index(x, image.width)];
}

extern "C" __global__ void box_blur(const int* pixels, int* out, int width, int height) {
    Image image = {pixels, width, height};
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int sum = 0;
    for (int dy = -1; dy <= 1; ++dy)
        for (int dx = -1; dx <= 1; ++dx) sum += pixel(image, x + dx, y + dy);
    out[y * width + x] = sum / 9;
}
