/* Memory, files and threads on Windows. See system_posix.c for what each function promises. */

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#define EXPORTED __declspec(dllexport)

static void *fresh_pages(size_t bytes) {
    return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

static void free_pages(void *pages, size_t bytes) { VirtualFree(pages, 0, MEM_RELEASE); }

static int map_file(const char *path, const uint8_t **contents, int64_t *bytes) {
    wchar_t wide[MOST_PATH_BYTES];
    HANDLE file = INVALID_HANDLE_VALUE, mapping = NULL;
    LARGE_INTEGER size = {.QuadPart = -1};
    if (MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, MOST_PATH_BYTES)) {
        file = CreateFileW(wide, GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
    }
    if (file != INVALID_HANDLE_VALUE && GetFileSizeEx(file, &size) && size.QuadPart) {
        mapping = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    }
    *contents = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : NULL;
    *bytes = size.QuadPart;
    unsigned long cause = GetLastError();
    if (mapping) CloseHandle(mapping);
    if (file != INVALID_HANDLE_VALUE) CloseHandle(file);
    return *contents || !*bytes || fail("cannot read %s: Windows error %lu", path, cause);
}

static void unmap_file(const uint8_t *contents, int64_t bytes) { UnmapViewOfFile(contents); }

static int find_this_library(char *path, size_t room) {
    extern IMAGE_DOS_HEADER __ImageBase;
    wchar_t wide[MOST_PATH_BYTES];
    DWORD length = GetModuleFileNameW((HMODULE)&__ImageBase, wide, MOST_PATH_BYTES);
    if (!length || length == MOST_PATH_BYTES) return 0;
    if (!WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, (int)room, NULL, NULL)) return 0;
    char *last_separator = strrchr(path, '\\');
    if (last_separator) *last_separator = '/';
    return 1;
}

static int processor_count(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return (int)system.dwNumberOfProcessors;
}

static int64_t process_number(void) { return GetCurrentProcessId(); }
static void yield_processor(void) { SwitchToThread(); }

typedef struct {
    SRWLOCK mutex;
    CONDITION_VARIABLE condition;
} monitor;

static const monitor NEW_MONITOR = {SRWLOCK_INIT, CONDITION_VARIABLE_INIT};
static void lock(monitor *m) { AcquireSRWLockExclusive(&m->mutex); }
static void unlock(monitor *m) { ReleaseSRWLockExclusive(&m->mutex); }
static void wait_in(monitor *m) { SleepConditionVariableSRW(&m->condition, &m->mutex, INFINITE, 0); }
static void notify_all(monitor *m) { WakeAllConditionVariable(&m->condition); }

typedef HANDLE thread;
#define THREAD_FUNCTION(name) static DWORD WINAPI name(void *argument)

static int start_thread(thread *started, LPTHREAD_START_ROUTINE function, void *argument) {
    DWORD flags = STACK_SIZE_PARAM_IS_A_RESERVATION;
    *started = CreateThread(NULL, STACK_BYTES, function, argument, flags, NULL);
    return *started != NULL;
}

static void join_thread(thread ended) {
    WaitForSingleObject(ended, INFINITE);
    CloseHandle(ended);
}
