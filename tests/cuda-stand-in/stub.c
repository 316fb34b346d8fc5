/* The libcuda.so that the toolkit ships for linking, whose every call fails. Only the first call is here. */
enum { STUB_LIBRARY = 34 };

__attribute__((visibility("default"))) int cuInit(unsigned flags) {
    (void)flags;
    return STUB_LIBRARY;
}
