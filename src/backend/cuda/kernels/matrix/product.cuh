// A 64x64 tile of a matrix product in FP32, on 256 threads, for any GPU and any way of addressing the factors.
#pragma once

constexpr int PRODUCT_TILE = 64;

// a(row, k) and b(k, column) give elements for rows and columns within the tile and k below DEPTH. Adjacent threads
// read adjacent k of a, and adjacent columns of b. emit(row, column, sums) takes four adjacent columns.
template <int DEPTH, class A, class B, class Emit>
INLINE void multiply_tile(A a, B b, Emit emit) {
  constexpr int CHUNK = 16;
  __shared__ alignas(16) float left[CHUNK][PRODUCT_TILE + 4], right[CHUNK][PRODUCT_TILE];
  const int x = threadIdx.x % 16, y = threadIdx.x / 16;
  float sums[4][4] = {};
#pragma unroll 1
  for (int first = 0; first < DEPTH; first += CHUNK) {
    float from_a[4], from_b[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      from_a[i] = first + x < DEPTH ? a(y + 16 * i, first + x) : 0;
      from_b[i] = first + y < DEPTH ? b(first + y, x + 16 * i) : 0;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < 4; ++i) left[x][y + 16 * i] = from_a[i], right[y][x + 16 * i] = from_b[i];
    __syncthreads();
#pragma unroll
    for (int k = 0; k < CHUNK; ++k) {
      const Vector<float, 4> rows = load_vector<4>(&left[k][4 * y]), columns = load_vector<4>(&right[k][4 * x]);
#pragma unroll
      for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] += rows[i / 4] * columns[i % 4];
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) emit(4 * y + i, 4 * x, sums[i]);
}
