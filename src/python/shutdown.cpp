// Lets a program end while a daemon thread is in a call. The linker sends the module's uses of two functions here.
#include <unistd.h>
#include <unwind.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
extern "C" {

_Unwind_Reason_Code __real___gxx_personality_v0(int version, _Unwind_Action actions, _Unwind_Exception_Class kind,
                                                _Unwind_Exception* exception, _Unwind_Context* frame);

/// Runs before any frame of the module is unwound. Python ends a thread that asks for the GIL too late by unwinding it,
/// which would free objects without the GIL, or abort in a destructor. Such a thread stops here, as it does from 3.14.
_Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action actions, _Unwind_Exception_Class kind,
                                                _Unwind_Exception* exception, _Unwind_Context* frame) {
  if ((actions & _UA_FORCE_UNWIND) != 0)
    while (true) pause();
  return __real___gxx_personality_v0(version, actions, kind, exception, frame);
}

/// Leaves static objects undestroyed, since a thread without the GIL reads them until the process is gone.
int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/, void* /*module*/) { return 0; }
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
