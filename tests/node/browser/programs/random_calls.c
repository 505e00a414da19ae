// Makes system calls at random, as its sample decides, and prints each with its results as a row of residuals.
// A row is: the call, four of its arguments, the error's number, and three results.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wasi/api.h>

enum { CALLS = 400, ROW = 9 };
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define IMPORT(name) __attribute__((import_module("wasi_snapshot_preview1"), import_name(name)))

// The C library's own would take a path's length from its first zero.
IMPORT("path_filestat_get") int stat_path(int, int, const char *, int, __wasi_filestat_t *);

static char long_name[300];
static const char *usual[] = {"a", "b", "d", "e", "d/a", "d/e", "in.txt", "data", "data/large"};
static const char *odd[] = {"",     ".",      "..",   "/",    "/a",      "a/",     "d/",     "e/",   "e//",
                            "d/.",  "a/.",    "d/..", "a/..", "d/../a",  "../a",   "./a",    "d//a", "d/e/a",
                            "d/./", "d/e/..", "a/b",  "é",    "\xff",    "d/../..", "d/../", "./",   "../",
                            "A",    "d/a/",   "a\\b", "b/",   long_name};
static const long long amounts[] = {0, 1, 2, 7, 100, 4095, 4096, 4097, 9000, 65536, 70000, 150000};
static unsigned long long state;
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

static unsigned digest(const unsigned char *bytes, size_t size) {
  unsigned sum = 0;
  while (size--) sum = sum * 31 + *bytes++;
  return sum;
}

static int attributes(int error, __wasi_filestat_t *found) {
  // A folder's size and links depend on the file system.
  int is_folder = found->filetype == __WASI_FILETYPE_DIRECTORY;
  if (!error) row[6] = found->filetype + 10 * found->dev, row[7] = is_folder ? 0 : found->size;
  if (!error && !is_folder) row[8] = found->nlink + 100 * (found->mtim < 1000 ? found->mtim / 100 : 0);
  return error;
}

static int transfer(int call) {
  int from = descriptor(1), is_write = call >= 2, error;
  size_t first = amount(2), second = amount(3), size = 0;
  __wasi_iovec_t parts[] = {{buffer, first}, {buffer + first, second}};
  unsigned seed = below(256);
  for (size_t at = 0; at < first + second; at += 61) buffer[at] = seed + at;
  if (call == 0) error = __wasi_fd_read(from, parts, 2, &size);
  else if (call == 1) error = __wasi_fd_pread(from, parts, 2, position(4), &size);
  else if (call == 2) error = __wasi_fd_write(from, (__wasi_ciovec_t *)parts, from == 2 ? 0 : 2, &size);
  else error = __wasi_fd_pwrite(from, (__wasi_ciovec_t *)parts, 2, position(4), &size);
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
  int error = __wasi_path_open(from, below(2), name, how, rights, 0, flags, &opened);
  row[4] = 100 * rights + flags, row[6] = opened;
  return opened > 9 ? __wasi_fd_close(opened) : error;
}

static int poll(void) {
  __wasi_subscription_t wanted[2] = {{.userdata = 5}, {.userdata = 6}};
  __wasi_event_t events[2] = {0};
  size_t count = 0;
  wanted[0].u.u.clock = (__wasi_subscription_clock_t){.id = row[2] = below(3), .timeout = 5000000000};
  wanted[1].u.tag = row[3] = 1 + below(2);
  wanted[1].u.u.fd_read.file_descriptor = descriptor(1);
  int error = __wasi_poll_oneoff(wanted, events, 2, &count);
  row[6] = count, row[7] = 100 * events->userdata + 10 * events->error + events->type;
  row[8] = 10 * events->fd_readwrite.nbytes + events->fd_readwrite.flags;
  return error;
}

static int make(int call) {
  __wasi_filestat_t found = {0};
  __wasi_fdstat_t status = {0};
  __wasi_prestat_t preopened = {0};
  __wasi_filesize_t at = 0;
  size_t size = 0;
  int error, from;
  if (call < 4) return transfer(call);
  switch (call) {
  case 4: case 5: case 6: case 7: return open_path();
  case 8: return (from = descriptor(1)) > 4 ? __wasi_fd_close(from) : 0;
  case 9:
    error = __wasi_fd_seek(descriptor(1), below(3) ? amount(2) : (row[2] = -amount(2)), row[3] = below(3), &at);
    return row[6] = at, error;
  case 10: return error = __wasi_fd_tell(descriptor(1), &at), row[6] = at, error;
  case 11: return attributes(__wasi_fd_filestat_get(descriptor(1), &found), &found);
  case 12: return attributes(__wasi_path_filestat_get(folder(1), below(2), path(2), &found), &found);
  case 13: return __wasi_fd_filestat_set_size(descriptor(1), position(2));
  case 14:
    error = __wasi_fd_fdstat_get(descriptor(1), &status);
    row[6] = 100 * status.fs_filetype + status.fs_flags;
    return row[7] = status.fs_rights_base, row[8] = status.fs_rights_inheriting, error;
  case 15: return __wasi_fd_fdstat_set_flags(descriptor(1), row[2] = below(7));
  case 16: case 17: return __wasi_path_create_directory(folder(1), path(2));
  case 18: return __wasi_path_remove_directory(folder(1), path(2));
  case 19: return __wasi_path_unlink_file(folder(1), path(2));
  case 20: case 21: return __wasi_path_rename(folder(1), path(2), folder(3), path(4));
  case 22: return __wasi_path_link(folder(1), row[6] = !below(9), path(2), folder(3), path(4));
  case 23: return __wasi_path_readlink(folder(1), path(2), buffer, 100, &size);
  case 24: return __wasi_fd_renumber(row[1] = 5 + below(5), row[2] = 5 + below(5));
  case 25: return __wasi_fd_filestat_set_times(descriptor(1), 100, 100 * below(9), row[2] = below(16));
  case 26: return __wasi_path_filestat_set_times(folder(1), row[4] = below(2), path(2), 1, 500, row[3] = below(16));
  case 27: return poll();
  }
  switch (row[2] = below(12)) {
  case 0: return __wasi_fd_sync(descriptor(1));
  case 1: return __wasi_fd_datasync(descriptor(1));
  case 2: return __wasi_fd_advise(descriptor(1), 0, 9, row[3] = below(6));
  case 3: return __wasi_fd_allocate(descriptor(1), 0, 9);
  case 4: return __wasi_fd_fdstat_set_rights(descriptor(1), 0, 0);
  case 5: return error = __wasi_fd_prestat_get(folder(1), &preopened), row[6] = preopened.u.dir.pr_name_len, error;
  case 6: return __wasi_fd_prestat_dir_name(folder(1), buffer, row[3] = below(6));
  case 7: return __wasi_path_symlink("a", folder(1), path(3));
  case 8: return __wasi_sock_shutdown(descriptor(1), 1);
  case 9: return error = __wasi_clock_res_get(row[1] = below(4), &at), row[6] = at, error;
  case 10: return stat_path(folder(1), 0, "a\0b", 3, &found);
  default: return error = __wasi_random_get(buffer, amount(1)), row[6] = digest(buffer, row[1]), error;
  }
}

int main(void) {
  static char printed[1 << 16];
  setvbuf(stdout, printed, _IOFBF, sizeof printed);
  memset(long_name, 'n', sizeof long_name - 1);
  if (__wasi_random_get((void *)&state, sizeof state)) return 1;
  for (int count = 0; count < CALLS; count++) {
    memset(row, 0, sizeof row);
    row[5] = make(row[0] = below(29));
    printf("residuals =");
    for (int slot = 0; slot < ROW; slot++) printf(" %lld", row[slot]);
    printf("\n");
  }
}
