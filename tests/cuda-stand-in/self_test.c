/* The stand-in's routines give the documented results late, and refuse what NVIDIA's manuals do not allow. */
#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "calls.h"

#define EXPECT(fact) ((fact) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #fact), exit(1)))
#define REFUSED(call) (violations = count("violations"), EXPECT((call) && count("violations") == violations + 1))

enum { N, T, C, LOWER = 0, UPPER, HOST = 1, DEVICE };

static double (*const count)(const char *) = cuda_stand_in_count;
static const double zero = 0, one = 1, two = 2;
static double violations, *pinned, *a, *c;
static void *stream, *blas;

static void put(void *to, const double *values, size_t length) {
    EXPECT(!cuMemcpyHtoDAsync_v2(to, values, 8 * length, stream));
}

static int holds(const void *device, const double *values, size_t length) {
    double back[16];
    EXPECT(!cuMemcpyDtoHAsync_v2(back, device, 8 * length, stream) && !cuStreamSynchronize(stream));
    for (size_t i = 0; i < length; i++)
        if (back[i] != values[i]) return 0;
    return 1;
}

#define VALUES(...) (const double[]){__VA_ARGS__}, sizeof (const double[]){__VA_ARGS__} / 8

static void rank_k_updates(void) {
    put(a, VALUES(1, 2, 3, 4)), put(c, VALUES(NAN, NAN, -1, NAN));
    EXPECT(!cublasDsyrk_v2(blas, LOWER, T, 2, 2, &one, a, 2, &zero, c, 2) && holds(c, VALUES(5, 11, -1, 25)));
    EXPECT(!cublasDsyrk_v2(blas, UPPER, N, 2, 2, &two, a, 2, &one, c, 2) && holds(c, VALUES(25, 11, 27, 65)));
    put(c, VALUES(1, 1, 1, 1, 1, 1, 1, 1));
    EXPECT(!cublasZherk_v2(blas, LOWER, N, 2, 1, &one, a, 2, &two, c, 2) && holds(c, VALUES(7, 0, 13, 0, 1, 1, 27, 0)));
    EXPECT(count("syrks") == 3 && count("kernels_loaded") == 3);
    REFUSED(cublasZherk_v2(blas, LOWER, T, 1, 1, &one, a, 2, &two, c, 2));
    REFUSED(cublasDsyrk_v2(blas, 2, N, 2, 2, &one, a, 2, &zero, c, 2));
    REFUSED(cublasDsyrk_v2(blas, LOWER, T, 2, 3, &one, a, 2, &zero, c, 2));
    REFUSED(cublasDsyrk_v2(blas, LOWER, N, 2, 2, &one, c + 1, 2, &zero, c, 2));
    REFUSED(cublasDsyrk_v2(blas, LOWER, N, 2, 2, &one, pinned, 2, &zero, c, 2));
}

static void sums(void) {
    put(a, VALUES(1, 2, 3, 4));
    EXPECT(!cublasDgeam(blas, T, N, 2, 2, &two, a, 2, &zero, NULL, 2, c, 2) && holds(c, VALUES(2, 6, 4, 8)));
    EXPECT(!cublasDgeam(blas, N, N, 1, 2, &one, a, 3, &two, c, 3, c, 3) && holds(c, VALUES(5, 6, 4, 20)));
    EXPECT(!cublasDgeam(blas, N, N, 1, 2, &one, c + 1, 2, &zero, NULL, 1, c, 2) && holds(c, VALUES(6, 6, 20, 20)));
    _Alignas(16) const double complex i = I, none = 0;
    EXPECT(!cublasZgeam(blas, C, N, 1, 2, &i, a, 2, &none, NULL, 1, c, 1) && holds(c, VALUES(2, 1, 4, 3)));
    double downloaded = count("downloaded"), pageable[4];
    EXPECT(!cublasDgeam(blas, T, N, 2, 2, &one, a, 2, &zero, NULL, 2, pinned, 2) && isnan(pinned[1]));
    EXPECT(!cuStreamSynchronize(stream) && pinned[1] == 3 && count("downloaded") == downloaded + 32 && count("geams") == 5);
    REFUSED(cublasDgeam(blas, T, N, 2, 2, &one, c, 2, &zero, NULL, 2, c, 2));
    REFUSED(cublasDgeam(blas, N, N, 2, 2, &one, a, 2, &one, c, 3, c, 2));
    REFUSED(cublasDgeam(blas, N, N, 2, 2, &one, c + 3, 2, &zero, NULL, 2, c, 2));
    REFUSED(cublasDgeam(blas, N, N, 2, 2, &one, a, 2, &zero, NULL, 1, c, 2));
    REFUSED(cublasDgeam(blas, N, N, 2, 2, &one, a, 2, &zero, NULL, 2, pageable, 2));
}

static void copies(void) {
    const Copy2D diagonal = {{.type = DEVICE, .device = a, .pitch = 24}, {.type = DEVICE, .device = c, .pitch = 8}, 8, 2};
    put(a, VALUES(1, 2, 3, 4));
    EXPECT(!cuMemcpy2DAsync_v2(&diagonal, stream) && !cuMemcpyDtoDAsync_v2(c + 2, a + 1, 16, stream));
    EXPECT(holds(c, VALUES(1, 4, 2, 3)) && count("device_copied") == 32);
    REFUSED(cuMemcpyDtoDAsync_v2(a + 1, a, 16, stream));

    cuda_stand_in_configure("strict_pitch=1 coherent=1");
    EXPECT(cuMemcpy2DAsync_v2(&diagonal, stream) == 1 && count("violations") == 0);
    double pageable = 0;
    EXPECT(!cuMemcpyDtoHAsync_v2(&pageable, a, 8, stream) && pageable == 0);
    EXPECT(!cuStreamSynchronize(stream) && pageable == 1 && count("coherent_copies") == 1 && !count("pageable_copies"));
}

/* The simulated TFLOP/s of a product, whose operands are all `x`. */
static double rate(const char *settings, double *x, int m, int n, int k) {
    cuda_stand_in_configure(settings);
    EXPECT(!cublasDgemm_v2(blas, N, N, m, n, k, &one, x, 32768, x, 32768, &zero, x, 32768) && !cuStreamSynchronize(stream));
    return 2e-12 * m * n * k / count("seconds");
}

static int near(double value, double wanted) { return fabs(value / wanted - 1) < 0.05; }

static void clock_costs(void) {
    const size_t bytes = 1 << 30;
    double *x, *staging;
    void *other;
    cuda_stand_in_configure("dry=1");
    EXPECT(!cuMemAlloc_v2(&x, 8 * bytes) && !cuMemHostAlloc(&staging, bytes, 0) && !cuStreamCreate(&other, 1));
    const double on_h100[] = {57.6, 62.6, 65.2, 65.9, 66.1};
    for (int i = 0, n = 2048; i < 5; i++, n *= 2) EXPECT(near(rate("dry=1", x, n, n, n), on_h100[i]));
    EXPECT(near(rate("dry=1", x, 10923, 10923, 4096), 50.7) && near(rate("dry=1 ideal=1", x, 10923, 10923, 4096), 60));
    EXPECT(near(rate("dry=1 sharers=4", x, 8192, 8192, 8192), 65.2 / 4));

    cuda_stand_in_configure("dry=1");
    EXPECT(!cuMemcpyHtoDAsync_v2(x, staging, bytes, stream) && !cuMemcpyDtoHAsync_v2(staging, x, bytes, other));
    EXPECT(near(count("seconds"), (2 - 0.4) * bytes / 55e9) && !cuStreamSynchronize(stream) && !cuStreamSynchronize(other));
    cuda_stand_in_configure("dry=1 threads=4");
    EXPECT(!cuMemcpyDtoHAsync_v2(staging, x, bytes, stream) && near(count("seconds"), bytes / 55e9));
    EXPECT(!cuStreamSynchronize(stream) && near(count("seconds"), bytes / 55e9 + bytes / 12.6e9));
}

int main(void) {
    void *context;
    cuda_stand_in_configure("tolerant=1");
    EXPECT(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context) && !cuStreamCreate(&stream, 1));
    EXPECT(!cublasCreate_v2(&blas) && !cublasSetStream_v2(blas, stream));
    EXPECT(!cuMemAlloc_v2(&a, 128) && !cuMemAlloc_v2(&c, 128) && !cuMemHostAlloc(&pinned, 128, 0));
    rank_k_updates();
    sums();
    copies();
    clock_costs();
    EXPECT(!cuDevicePrimaryCtxReset_v2(0) && !cuDevicePrimaryCtxRelease_v2(0));
    puts("the stand-in behaves");
}
