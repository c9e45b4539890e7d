"""The threads that share a large call. They are machine code, and never touch the interpreter.

One call at a time has the pool; any other runs alone. The caller asks some workers, and takes parts
of the work itself until none is left. So it never waits for a worker to wake, only for one that is
in the middle of a part. A forked child has no workers, and knows that by its process id.
A worker takes on the caller's rounding of floats, and its CPU affinity without the core that it is
on: a virtual machine's kernel often wakes a thread there, though another core is idle.
"""

from __future__ import annotations

import functools
import os
import signal
import sys

from lanefold.errors import Error
from lanefold.llvm import codegen
from lanefold.llvm.cpu import host
from lanefold.loops.tasks import SHARE
from lanefold.runtime import cpython

VARIABLE = "LANEFOLD_THREADS"
MOST_THREADS = 256
_PARTS_PER_THREAD = 4  # So that one which starts late still helps.
_YIELDS = 200  # Before a worker sleeps: long enough for the next call of a loop to find it awake.
_IDLE, _ASLEEP, _ASKED, _WORKING = range(4)

# Signals are for the program's own threads, one of which may be waiting for them. Faults are not.
_FAULTS = signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE
_SPARE_FAULTS = "\n".join(f"call i32 @sigdelset(ptr %blocked, i32 {each:d})" for each in _FAULTS)

_AFFINITY = """
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @sched_getcpu()
declare i32 @pthread_setaffinity_np(ptr, i64, ptr)

; Fills the mask, and counts its cores.
define internal i64 @read_cores(ptr %mask) nounwind {
  store <16 x i64> splat (i64 -1), ptr %mask
  call i32 @sched_getaffinity(i32 0, i64 128, ptr %mask)
  %allowed = load <16 x i64>, ptr %mask
  %counts = call <16 x i64> @llvm.ctpop(<16 x i64> %allowed)
  %cores = call i64 @llvm.vector.reduce.add(<16 x i64> %counts)
  ret i64 %cores
}

; Takes a worker to the cores of the mask, but for the caller's.
define internal void @place(ptr %state, ptr %mask) nounwind {
  %core = call i32 @sched_getcpu()
  %index = and i32 %core, 1023
  %shift = zext i32 %index to i1024
  %own = shl i1024 1, %shift
  %others = xor i1024 %own, -1
  %allowed = load i1024, ptr %mask
  %wanted = and i1024 %allowed, %others
  %held.at = getelementptr %worker, ptr %state, i64 0, i32 3
  %held = load i1024, ptr %held.at
  %is_there = icmp eq i1024 %wanted, %held
  br i1 %is_there, label %done, label %move
move:
  store i1024 %wanted, ptr %held.at
  %thread.at = getelementptr %worker, ptr %state, i64 0, i32 2
  %thread = load ptr, ptr %thread.at
  call i32 @pthread_setaffinity_np(ptr %thread, i64 128, ptr %held.at)
  br label %done
done:
  ret void
}
"""
_NO_AFFINITY = f"""
define internal i64 @read_cores(ptr %mask) nounwind {{ ret i64 {os.cpu_count() or 1} }}
define internal void @place(ptr %state, ptr %mask) nounwind {{ ret void }}
"""

_SOURCE = f"""
; Its state, the lock that it sleeps on, its thread and its cores.
%worker = type {{ i64, ptr, ptr, <16 x i64> }}
{_AFFINITY if sys.platform == "linux" else _NO_AFFINITY}
declare i32 @getpid()
declare i32 @sched_yield()
declare i32 @fegetenv(ptr)
declare i32 @fesetenv(ptr)
declare i32 @sigfillset(ptr)
declare i32 @sigdelset(ptr, i32)
declare i32 @pthread_sigmask(i32, ptr, ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare void @PyThread_release_lock(ptr)

@workers = internal global [{MOST_THREADS} x %worker] zeroinitializer, align 128
@started = internal global i64 0
@process = internal global i32 0  ; The one that started them.
@holder = internal global i32 0  ; The one in which a call has the pool.
@floats = internal global <16 x i64> zeroinitializer  ; Room for any fenv_t.
@task = internal global ptr null
@context = internal global ptr null
@total = internal global i64 0
@part = internal global i64 0
@next = internal global i64 0, align 128

define internal void @take_parts() nounwind {{
start:
  %task = load ptr, ptr @task
  %context = load ptr, ptr @context
  %total = load i64, ptr @total
  %part = load i64, ptr @part
  br label %take
take:
  %first = atomicrmw add ptr @next, i64 %part monotonic
  %any = icmp slt i64 %first, %total
  br i1 %any, label %run, label %done
run:
  %end = add i64 %first, %part
  %stop = call i64 @llvm.smin(i64 %end, i64 %total)
  call void %task(ptr %context, i64 %first, i64 %stop)
  br label %take
done:
  ret void
}}

define internal ptr @serve(ptr %state) nounwind {{
start:
  %lock.at = getelementptr %worker, ptr %state, i64 0, i32 1
  %lock = load ptr, ptr %lock.at
  br label %look
look:
  %yields = phi i32 [0, %start], [0, %work], [0, %sleep], [0, %doze], [%more, %wait]
  %answer = cmpxchg ptr %state, i64 {_ASKED}, i64 {_WORKING} acquire monotonic
  %asked = extractvalue {{ i64, i1 }} %answer, 1
  br i1 %asked, label %work, label %wait
work:
  call i32 @fesetenv(ptr @floats)
  call void @take_parts()
  store atomic i64 {_IDLE}, ptr %state release, align 8
  br label %look
wait:
  call i32 @sched_yield()
  %more = add i32 %yields, 1
  %patient = icmp ult i32 %more, {_YIELDS}
  br i1 %patient, label %look, label %doze
doze:
  %attempt = cmpxchg ptr %state, i64 {_IDLE}, i64 {_ASLEEP} monotonic monotonic
  %may_sleep = extractvalue {{ i64, i1 }} %attempt, 1
  br i1 %may_sleep, label %sleep, label %look
sleep:
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  br label %look
}}

; Returns 0 if the worker runs.
define internal i32 @start_worker(ptr %state) nounwind {{
  %thread = getelementptr %worker, ptr %state, i64 0, i32 2
  %blocked = alloca <16 x i64>  ; Room for any sigset_t.
  %usual = alloca <16 x i64>
  call i32 @sigfillset(ptr %blocked)
  {_SPARE_FAULTS}
  call i32 @pthread_sigmask(i32 {signal.SIG_BLOCK:d}, ptr %blocked, ptr %usual)
  %error = call i32 @pthread_create(ptr %thread, ptr null, ptr @serve, ptr %state)
  call i32 @pthread_sigmask(i32 {signal.SIG_SETMASK:d}, ptr %usual, ptr null)
  ret i32 %error
}}

; Starts workers until there are so many, if it can. Returns how many of them there are.
define internal i64 @hire(i64 %wanted, i32 %process) nounwind {{
start:
  %owner = load i32, ptr @process
  %is_ours = icmp eq i32 %owner, %process
  %before = load i64, ptr @started
  %alive = select i1 %is_ours, i64 %before, i64 0
  store i32 %process, ptr @process
  br label %count
count:
  %started = phi i64 [%alive, %start], [%one_more, %create]
  %too_few = icmp ult i64 %started, %wanted
  br i1 %too_few, label %allocate, label %done
allocate:
  %lock = call ptr @PyThread_allocate_lock()
  %has_lock = icmp ne ptr %lock, null
  br i1 %has_lock, label %create, label %done
create:
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  %state = getelementptr %worker, ptr @workers, i64 %started
  %lock.at = getelementptr %worker, ptr %state, i64 0, i32 1
  store %worker zeroinitializer, ptr %state  ; Idle, and not yet placed.
  store ptr %lock, ptr %lock.at
  %error = call i32 @start_worker(ptr %state)
  %one_more = add i64 %started, 1
  %runs = icmp eq i32 %error, 0
  br i1 %runs, label %count, label %done
done:
  store i64 %started, ptr @started
  %hired = call i64 @llvm.umin(i64 %started, i64 %wanted)
  ret i64 %hired
}}

define void @{SHARE}(ptr %task, ptr %context, i64 %total, i64 %grain, i64 %most) nounwind {{
start:
  %mask = alloca <16 x i64>
  %cores = call i64 @read_cores(ptr %mask)
  %threads = call i64 @llvm.umin(i64 %cores, i64 %most)
  %is_one = icmp ult i64 %threads, 2
  br i1 %is_one, label %alone, label %claim
claim:
  %process = call i32 @getpid()
  %holder = atomicrmw xchg ptr @holder, i32 %process acquire
  %is_held = icmp eq i32 %holder, %process
  br i1 %is_held, label %alone, label %divide
alone:
  call void %task(ptr %context, i64 0, i64 %total)
  ret void

divide:
  %others = sub i64 %threads, 1
  %hired = call i64 @hire(i64 %others, i32 %process)
  %parts = mul i64 %threads, {_PARTS_PER_THREAD}
  %round = mul i64 %parts, %grain
  %beyond = add i64 %total, %round
  %last = sub i64 %beyond, 1
  %grains = udiv i64 %last, %round
  %part = mul i64 %grains, %grain
  call i32 @fegetenv(ptr @floats)
  store ptr %task, ptr @task
  store ptr %context, ptr @context
  store i64 %total, ptr @total
  store i64 %part, ptr @part
  store i64 0, ptr @next
  br label %each
each:
  %number = phi i64 [0, %divide], [%following, %ask], [%following, %wake]
  %following = add i64 %number, 1
  %all_asked = icmp eq i64 %number, %hired
  br i1 %all_asked, label %work, label %ask
ask:
  %state = getelementptr %worker, ptr @workers, i64 %number
  call void @place(ptr %state, ptr %mask)
  %was = atomicrmw xchg ptr %state, i64 {_ASKED} release
  %sleeps = icmp eq i64 %was, {_ASLEEP}
  br i1 %sleeps, label %wake, label %each
wake:
  %lock.at = getelementptr %worker, ptr %state, i64 0, i32 1
  %lock = load ptr, ptr %lock.at
  call void @PyThread_release_lock(ptr %lock)
  br label %each

work:
  call void @take_parts()
  br label %gather
gather:
  %left = phi i64 [%hired, %work], [%fewer, %withdraw], [%left, %wait]
  %fewer = sub i64 %left, 1
  %all_back = icmp eq i64 %left, 0
  br i1 %all_back, label %done, label %withdraw
withdraw:
  %its_state = getelementptr %worker, ptr @workers, i64 %fewer
  %found = cmpxchg ptr %its_state, i64 {_ASKED}, i64 {_IDLE} acquire acquire
  %now = extractvalue {{ i64, i1 }} %found, 0
  %is_working = icmp eq i64 %now, {_WORKING}
  br i1 %is_working, label %wait, label %gather
wait:
  call i32 @sched_yield()
  br label %gather
done:
  store atomic i32 0, ptr @holder release, align 4
  ret void
}}
"""


@functools.cache
def share() -> int:
    """The address of the function that `loops.tasks` calls."""
    source = f'target triple = "{host().triple}"\n{_SOURCE}'
    loaded = codegen.Loaded(codegen.object_code(source, host(), quick=True), SHARE)
    cpython.keep_for_ever(loaded)  # Workers run it until the process ends.
    return loaded.address


def most_threads(asked: int | None) -> int:
    """For a function that is compiled now. Each call also keeps within the CPU affinity."""
    text = os.environ.get(VARIABLE, "").strip() or str(MOST_THREADS)
    if not text.isdecimal() or not int(text):
        raise Error(f"{VARIABLE} must be a positive integer, not {text!r}")
    if not asked and not os.environ.get(VARIABLE, "").strip():
        # So dask gives each worker its share of the cores. Later counts are for nesting.
        share = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        asked = int(share) if share.isdecimal() else None
    return min(asked or MOST_THREADS, int(text), os.cpu_count() or 1, MOST_THREADS)
