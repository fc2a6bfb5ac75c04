// Products of two activations. Expects M, K, N; A, B and C, Rows that step along their matrices' rows and whose row
// numbers count the matrices; and A_ROW, B_ROW, C_ROW, the strides from one matrix row to the next.
#include "matrix/product.cuh"

constexpr int ROW_TILES = ceil_div(M, PRODUCT_TILE), COLUMN_TILES = ceil_div(N, PRODUCT_TILE);

extern "C" __global__ __launch_bounds__(256) void matrix_matmul(void* a_view, void* b_view, void* c_view) {
  const u32 matrix = blockIdx.x / (ROW_TILES * COLUMN_TILES);
  const int top = blockIdx.x / COLUMN_TILES % ROW_TILES * PRODUCT_TILE, left = blockIdx.x % COLUMN_TILES * PRODUCT_TILE;
  const A a(a_view, matrix);
  const B b(b_view, matrix);
  const C c(c_view, matrix);
  await_inputs();
  multiply_tile<K>(
      [&](int row, int k) { return top + row < M ? float((&a[k])[(top + row) * i64(A_ROW)]) : 0; },
      [&](int k, int column) { return left + column < N ? float((&b[left + column])[k * i64(B_ROW)]) : 0; },
      [&](int row, int column, const float(&sums)[4]) {
#pragma unroll
        for (int i = 0; i < 4; ++i)
          if (top + row < M && left + column + i < N) (&c[left + column + i])[(top + row) * i64(C_ROW)] = sums[i];
      });
}
