// All inline PTX, behind small wrappers. The tests' CPU shim replaces this one header.
#ifndef GPUSCAN_PTX_CUH
#define GPUSCAN_PTX_CUH

#define DEVICE __device__ __forceinline__

// NVRTC has no <cstdint>.
using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

DEVICE u32 shared_address(const void* smem) { return static_cast<u32>(__cvta_generic_to_shared(smem)); }

// Aligned to the 1024 bytes over which wgmma's swizzle repeats; the launch pays for the slack.
DEVICE u8* shared_memory() {
    extern __shared__ u8 smem[];
    return smem + (-shared_address(smem) & 1023);
}

DEVICE float fast_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

DEVICE float fast_divide(float a, float b) { return __fdividef(a, b); }

DEVICE float fast_sqrt(float x) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// A selection that the compiler cannot turn into a branch or an indexed load.
DEVICE u32 select(int condition, u32 if_true, u32 if_false) {
    asm("{ .reg .pred p; setp.ne.s32 p, %2, 0; selp.b32 %0, %0, %1, p; }" : "+r"(if_true) : "r"(if_false), "r"(condition));
    return if_true;
}

DEVICE i64 warp_sum(i64 x) {
    for (int distance = 16; distance > 0; distance /= 2) x += __shfl_xor_sync(~0u, x, distance);
    return x;
}

// Lane 0's value, which also tells the compiler that it is the same in all lanes.
DEVICE int warp_uniform(int x) { return __shfl_sync(~0u, x, 0); }

#if __CUDA_ARCH__ >= 800

DEVICE void copy_16_async(void* smem, const void* gmem) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(smem)), "l"(gmem) : "memory");
}

DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// 16 x 8 counts over 256 samples.
DEVICE void mma_and_popc(u32* counts, const u32 (&a)[4], u32 b0, u32 b1) {
    asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(counts[0]), "+r"(counts[1]), "+r"(counts[2]), "+r"(counts[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#else

DEVICE void copy_16_async(void* smem, const void* gmem) {
    *static_cast<uint4*>(smem) = *static_cast<const uint4*>(gmem);
}

DEVICE void wait_for_copies() {}

#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

DEVICE void barrier_init(u64* barrier, u32 arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals));
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

DEVICE void barrier_arrive(u64* barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

DEVICE void barrier_arrive_expecting(u64* barrier, u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
                 : "memory");
}

// Returns once the phase of this parity is over.
DEVICE void barrier_wait(u64* barrier, u32 parity) {
    asm volatile(
        "{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1; @!over bra again; }" ::"r"(
            shared_address(barrier)),
        "r"(parity)
        : "memory");
}

DEVICE void bulk_copy(void* smem, const void* gmem, u32 bytes, u64* barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     shared_address(smem)),
                 "l"(gmem), "r"(bytes), "r"(shared_address(barrier))
                 : "memory");
}

template <int REGISTERS>
DEVICE void release_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <int REGISTERS>
DEVICE void claim_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int STILL_PENDING>
DEVICE void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(STILL_PENDING) : "memory");
}

// Keeps the compiler from moving a register's uses across a wgmma that is still writing it.
DEVICE void pin_register(u32& x) { asm volatile("" : "+r"(x)::"memory"); }

#define NAMES_12 "%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14"
#define NAMES_24 NAMES_12 ",%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26"
#define NAMES_32 NAMES_24 ",%27,%28,%29,%30,%31,%32,%33,%34"
#define NAMES_40 NAMES_32 ",%35,%36,%37,%38,%39,%40,%41,%42"
#define NAMES_48 NAMES_40 ",%43,%44,%45,%46,%47,%48,%49,%50"
#define NAMES_64 NAMES_48 ",%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65,%66"
#define EIGHT(i) \
    "+r"(d[i]), "+r"(d[i + 1]), "+r"(d[i + 2]), "+r"(d[i + 3]), "+r"(d[i + 4]), "+r"(d[i + 5]), "+r"(d[i + 6]), "+r"(d[i + 7])
#define COUNTS_12 EIGHT(0), "+r"(d[8]), "+r"(d[9]), "+r"(d[10]), "+r"(d[11])
#define COUNTS_24 EIGHT(0), EIGHT(8), EIGHT(16)
#define COUNTS_32 COUNTS_24, EIGHT(24)
#define COUNTS_40 COUNTS_32, EIGHT(32)
#define COUNTS_48 COUNTS_40, EIGHT(40)
#define COUNTS_64 COUNTS_48, EIGHT(48), EIGHT(56)

// 64 x N counts over 256 samples, added to d or replacing it. The inputs are listed as outputs only to
// be numbered first.
#define DEFINE_WGMMA(N, REGISTERS)                                                                             \
    DEVICE void wgmma_and_popc(u32(&d)[REGISTERS], u64 a, u64 b, int add) {                                    \
        asm volatile("{ .reg .pred add; setp.ne.s32 add, %2, 0;"                                               \
                     " wgmma.mma_async.sync.aligned.m64n" #N "k256.s32.b1.b1.and.popc {" NAMES_##REGISTERS "}" \
                     ", %0, %1, add; }"                                                                        \
                     : "+l"(a), "+l"(b), "+r"(add), COUNTS_##REGISTERS);                                       \
    }
DEFINE_WGMMA(24, 12)
DEFINE_WGMMA(48, 24)
DEFINE_WGMMA(64, 32)
DEFINE_WGMMA(80, 40)
DEFINE_WGMMA(96, 48)
DEFINE_WGMMA(128, 64)

#endif
#endif
