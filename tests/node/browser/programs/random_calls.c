// Makes system calls at random, as its sample decides, and prints each with its results as a row of residuals.
// A row is: the call, four of its arguments, the error's number, and three results.
// It does without the C library, which takes half a minute to build on a new machine.

enum { CALLS = 400, ROW = 9, FOLDER_TYPE = 3, NOT_A_FOLDER = 54, NOT_EMPTY = 55 };
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define CALL(name, ...) \
  __attribute__((import_module("wasi_snapshot_preview1"), import_name(#name))) int name(__VA_ARGS__)

typedef unsigned long long u64;
typedef struct { const void *bytes; unsigned size; } Part;
typedef struct { u64 device, number; unsigned char type; u64 links, size, accessed, modified, changed; } Attributes;
typedef struct { unsigned char type; unsigned short flags; u64 rights, passed; } Status;
typedef struct { u64 label, type, id, timeout, precision, flags; } Subscription;
typedef struct { u64 label; unsigned short error; unsigned char type; u64 size; unsigned short flags; } Event;

CALL(clock_res_get, int, u64 *);
CALL(fd_advise, int, u64, u64, int);
CALL(fd_allocate, int, u64, u64);
CALL(fd_close, int);
CALL(fd_datasync, int);
CALL(fd_fdstat_get, int, Status *);
CALL(fd_fdstat_set_flags, int, int);
CALL(fd_fdstat_set_rights, int, u64, u64);
CALL(fd_filestat_get, int, Attributes *);
CALL(fd_filestat_set_size, int, u64);
CALL(fd_filestat_set_times, int, u64, u64, int);
CALL(fd_pread, int, Part *, int, u64, unsigned *);
CALL(fd_prestat_dir_name, int, void *, int);
CALL(fd_prestat_get, int, unsigned *);
CALL(fd_pwrite, int, Part *, int, u64, unsigned *);
CALL(fd_read, int, Part *, int, unsigned *);
CALL(fd_renumber, int, int);
CALL(fd_seek, int, u64, int, u64 *);
CALL(fd_sync, int);
CALL(fd_tell, int, u64 *);
CALL(fd_write, int, Part *, int, unsigned *);
CALL(path_create_directory, int, const char *, int);
CALL(path_filestat_get, int, int, const char *, int, Attributes *);
CALL(path_filestat_set_times, int, int, const char *, int, u64, u64, int);
CALL(path_link, int, int, const char *, int, int, const char *, int);
CALL(path_open, int, int, const char *, int, int, u64, u64, int, int *);
CALL(path_readlink, int, const char *, int, void *, int, unsigned *);
CALL(path_remove_directory, int, const char *, int);
CALL(path_rename, int, const char *, int, int, const char *, int);
CALL(path_symlink, const char *, int, int, const char *, int);
CALL(path_unlink_file, int, const char *, int);
CALL(poll_oneoff, Subscription *, Event *, int, unsigned *);
CALL(random_get, void *, int);
CALL(sock_shutdown, int, int);

static char long_name[300];
static const char *usual[] = {"a", "b", "d", "e", "d/a", "d/e", "in.txt", "data", "data/large"};
static const char *odd[] = {"",     ".",      "..",   "/",    "/a",      "a/",     "d/",     "e/",   "e//",
                            "d/.",  "a/.",    "d/..", "a/..", "d/../a",  "../a",   "./a",    "d//a", "d/e/a",
                            "d/./", "d/e/..", "a/b",  "é",    "\xff",    "d/../..", "d/../", "./",   "../",
                            "A",    "d/a/",   "a\\b", "b/",   long_name};
static const long long amounts[] = {0, 1, 2, 7, 100, 4095, 4096, 4097, 9000, 65536, 70000, 150000};
static u64 state;
static unsigned char buffer[300000];
static long long row[ROW];

static unsigned below(unsigned limit) {
  state = state * 6364136223846793005ULL + 1442695040888963407ULL;
  return (state >> 33) % limit;
}

static long long amount(int slot) { return row[slot] = amounts[below(COUNT(amounts))]; }

static long long position(int slot) { return below(20) ? amount(slot) : (row[slot] = -1); }

// Standard output is never touched, since it holds the answer.
static int descriptor(int slot) { return row[slot] = below(12) ? 5 + below(5) : (int[]){0, 2, 3, 4, 99}[below(5)]; }

static int folder(int slot) { return below(5) ? (row[slot] = below(8) ? 3 : 4) : descriptor(slot); }

static const char *path(int slot) {
  if (below(4)) return usual[row[slot] = below(COUNT(usual))];
  return odd[(row[slot] = 100 + below(COUNT(odd))) - 100];
}

static int length(const char *text) { return *text ? 1 + length(text + 1) : 0; }

static unsigned digest(const unsigned char *bytes, unsigned size) {
  unsigned sum = 0;
  while (size--) sum = sum * 31 + *bytes++;
  return sum;
}

static int attributes(int error, Attributes *found) {
  // A folder's size and links depend on the file system.
  int is_folder = found->type == FOLDER_TYPE;
  if (!error) row[6] = found->type + 10 * found->device, row[7] = is_folder ? 0 : found->size;
  if (!error && !is_folder) row[8] = found->links + 100 * (found->modified < 1000 ? found->modified / 100 : 0);
  return error;
}

static int transfer(int call) {
  int from = descriptor(1), is_write = call >= 2, error;
  unsigned first = amount(2), second = amount(3), size = 0;
  Part parts[] = {{buffer, first}, {buffer + first, second}};
  unsigned seed = below(256);
  for (unsigned at = 0; at < first + second; at += 61) buffer[at] = seed + at;
  if (call == 0) error = fd_read(from, parts, 2, &size);
  else if (call == 1) error = fd_pread(from, parts, 2, position(4), &size);
  else if (call == 2) error = fd_write(from, parts, from == 2 ? 0 : 2, &size);
  else error = fd_pwrite(from, parts, 2, position(4), &size);
  row[6] = size, row[7] = is_write ? 0 : digest(buffer, size);
  return error;
}

static int open_path(void) {
  static const int hows[] = {0, 0, 0, 1, 1, 1, 9, 9, 5, 8, 2, 2, 3, 4, 13}, all_flags[] = {0, 0, 0, 0, 1, 1, 4, 2};
  static const int all_rights[] = {2, 2, 64, 66, 66, 66, 0};
  int from = folder(1), opened = 0;
  const char *name = path(2);
  int how = row[3] = hows[below(COUNT(hows))], rights = all_rights[below(COUNT(all_rights))];
  int flags = all_flags[below(COUNT(all_flags))];
  int error = path_open(from, below(2), name, length(name), how, rights, 0, flags, &opened);
  row[4] = 100 * rights + flags, row[6] = opened;
  return opened > 9 ? fd_close(opened) : error;
}

static int poll(void) {
  Subscription wanted[2] = {{.label = 5}, {.label = 6}};
  Event events[2] = {0};
  unsigned count = 0;
  wanted[0].id = row[2] = below(3), wanted[0].timeout = 5000000000;
  wanted[1].type = row[3] = 1 + below(2);
  wanted[1].id = descriptor(1);
  int error = poll_oneoff(wanted, events, 2, &count);
  row[6] = count, row[7] = 100 * events->label + 10 * events->error + events->type;
  row[8] = 10 * events->size + events->flags;
  return error;
}

// A file that moves onto a folder above it, with a slash after either name, breaks two rules.
// Which of the two errors it gets depends on the version of Linux.
static int rename_path(int from, const char *name, int to, const char *other) {
  Attributes found = {0};
  int size = length(name), other_size = length(other);
  int error = path_rename(from, name, size, to, other, other_size);
  if (error != NOT_EMPTY || (name[size - 1] != '/' && other[other_size - 1] != '/')) return error;
  path_filestat_get(from, 0, name, size, &found);
  return found.type == FOLDER_TYPE ? NOT_EMPTY : NOT_A_FOLDER;
}

static int on_path(int call) {
  Attributes found = {0};
  unsigned count = 0;
  int from = folder(1), to = folder(3);
  const char *name = path(2), *other = path(4);
  int size = length(name);
  switch (call) {
  case 19: return attributes(path_filestat_get(from, below(2), name, size, &found), &found);
  case 20: case 21: return path_create_directory(from, name, size);
  case 22: return path_remove_directory(from, name, size);
  case 23: return path_unlink_file(from, name, size);
  case 24: case 25: return rename_path(from, name, to, other);
  case 26: return path_link(from, row[6] = !below(9), name, size, to, other, length(other));
  case 27: return path_readlink(from, name, size, buffer, 100, &count);
  default: return path_filestat_set_times(from, row[6] = below(2), name, size, 1, 500, row[7] = below(16));
  }
}

static int make(int call) {
  Attributes found = {0};
  Status status = {0};
  unsigned preopened[2] = {0};
  u64 at = 0;
  int error, from;
  if (call < 4) return transfer(call);
  if (call < 8) return open_path();
  if (call > 18) return on_path(call);
  switch (call) {
  case 8: return (from = descriptor(1)) > 4 ? fd_close(from) : 0;
  case 9:
    error = fd_seek(descriptor(1), below(3) ? amount(2) : (row[2] = -amount(2)), row[3] = below(3), &at);
    return row[6] = at, error;
  case 10: return error = fd_tell(descriptor(1), &at), row[6] = at, error;
  case 11: return attributes(fd_filestat_get(descriptor(1), &found), &found);
  case 13: return fd_filestat_set_size(descriptor(1), position(2));
  case 14:
    error = fd_fdstat_get(descriptor(1), &status);
    row[6] = 100 * status.type + status.flags;
    return row[7] = status.rights, row[8] = status.passed, error;
  case 15: return fd_fdstat_set_flags(descriptor(1), row[2] = below(7));
  case 12: return fd_renumber(row[1] = 5 + below(5), row[2] = 5 + below(5));
  case 16: return fd_filestat_set_times(descriptor(1), 100, 100 * below(9), row[2] = below(16));
  case 17: return poll();
  }
  switch (row[2] = below(12)) {
  case 0: return fd_sync(descriptor(1));
  case 1: return fd_datasync(descriptor(1));
  case 2: return fd_advise(descriptor(1), 0, 9, row[3] = below(6));
  case 3: return fd_allocate(descriptor(1), 0, 9);
  case 4: return fd_fdstat_set_rights(descriptor(1), 0, 0);
  case 5: return error = fd_prestat_get(folder(1), preopened), row[6] = preopened[1], error;
  case 6: return fd_prestat_dir_name(folder(1), buffer, row[3] = below(6));
  case 7: return path_symlink("a", 1, folder(1), "b", 1);
  case 8: return sock_shutdown(descriptor(1), 1);
  case 9: return error = clock_res_get(row[1] = below(4), &at), row[6] = at, error;
  case 10: return path_filestat_get(folder(1), 0, "a\0b", 3, &found);
  default: return error = random_get(buffer, amount(1)), row[6] = digest(buffer, row[1]), error;
  }
}

static void print_row(void) {
  char text[300], *at = text + sizeof text;
  unsigned size;
  *--at = '\n';
  for (int slot = ROW; slot--; *--at = ' ') {
    u64 left = row[slot] < 0 ? -row[slot] : row[slot];
    do *--at = '0' + left % 10;
    while (left /= 10);
    if (row[slot] < 0) *--at = '-';
  }
  for (int index = length("residuals ="); index--;) *--at = "residuals ="[index];
  fd_write(1, &(Part){at, text + sizeof text - at}, 1, &size);
}

void _start(void) {
  for (unsigned at = 0; at < sizeof long_name - 1; at++) long_name[at] = 'n';
  random_get(&state, sizeof state);
  for (int count = 0; count < CALLS; count++) {
    for (int slot = 0; slot < ROW; slot++) row[slot] = 0;
    row[5] = make(row[0] = below(29));
    print_row();
  }
}
