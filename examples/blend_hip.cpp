// Runs blend.py's kernel on an AMD GPU. docs/targets/gcn.md explains the launch.
//
//   lanefold compile examples/blend.py:blend --target gfx906 -o blend.o
//       --arg 'u8[1080,1920]' --arg 'u8[1080,1920]' --arg 'u8[1080,1920]'
//   ld.lld -shared blend.o -o blend.hsaco
//   hipcc -I. examples/blend_hip.cpp -o blend
//   ./blend blend.hsaco

#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "blend.h"

static void check(hipError_t error)
{
    if (error == hipSuccess) return;
    std::fprintf(stderr, "HIP: %s\n", hipGetErrorString(error));
    std::exit(1);
}

static void check(int status)
{
    if (status == LANEFOLD_OK) return;
    std::fprintf(stderr, "blend: status %d\n", status);
    std::exit(1);
}

// This serves every kernel. Its context is the module that holds the code object.
static int queue(const lanefold_launch *launch, void *context)
{
    hipFunction_t kernel;
    check(hipModuleGetFunction(&kernel, static_cast<hipModule_t>(context), launch->kernel));
    size_t size = launch->count * sizeof *launch->arguments;
    void *arguments[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, const_cast<uint64_t *>(launch->arguments),
                         HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
    const uint32_t *grid = launch->grid, *block = launch->block;
    check(hipModuleLaunchKernel(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], 0,
                                nullptr, nullptr, arguments));
    return 0;
}

int main(int count, char **arguments)
{
    if (count != 2) {
        std::fprintf(stderr, "usage: %s blend.hsaco\n", arguments[0]);
        return 2;
    }
    hipModule_t module;
    check(hipModuleLoad(&module, arguments[1]));

    const ptrdiff_t shape[] = {1080, 1920}, strides[] = {1920, 1};
    const size_t pixels = shape[0] * shape[1];
    std::vector<uint8_t> planes[4];  // The foreground, background, alpha and result.
    lanefold_array arrays[4];
    for (int i = 0; i < 4; i++) {
        for (size_t pixel = 0; pixel < pixels; pixel++) planes[i].push_back(std::rand() & 255);
        arrays[i] = {nullptr, shape, strides};
        check(hipMalloc(&arrays[i].data, pixels));
        check(hipMemcpy(arrays[i].data, planes[i].data(), pixels, hipMemcpyHostToDevice));
    }

    size_t bytes;
    void *workspace;
    check(blend_workspace(&arrays[0], &arrays[1], &arrays[2], &arrays[3], &bytes));
    check(hipMalloc(&workspace, bytes));
    check(blend(&arrays[0], &arrays[1], &arrays[2], &arrays[3], workspace, queue, module));
    check(hipMemcpy(planes[3].data(), arrays[3].data, pixels, hipMemcpyDeviceToHost));

    size_t wrong = 0;
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        const int fg = planes[0][pixel], bg = planes[1][pixel], alpha = planes[2][pixel];
        wrong += planes[3][pixel] != (fg * alpha + bg * (255 - alpha) + 127) / 255;
    }
    std::printf("%zu of %zu pixels differ\n", wrong, pixels);

    check(hipFree(workspace));
    for (const lanefold_array &array : arrays) check(hipFree(array.data));
    check(hipModuleUnload(module));
    return wrong != 0;
}
