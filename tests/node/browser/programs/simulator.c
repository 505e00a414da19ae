// Uses the C library as a simulator would, and prints all that it finds as residuals.

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

extern char **environ;

static void say(double value) { printf("residuals = %.17g\n", value); }

static void say_error(int has_failed) { say(has_failed ? errno : 0); }

static void say_text(const char *text) {
  while (*text) say((unsigned char)*text++);
}

static void say_file(const char *path) {
  FILE *file = fopen(path, "rb");
  unsigned sum = 0;
  say_error(!file);
  if (!file) return;
  for (int byte; (byte = getc(file)) != EOF;) sum = sum * 31 + byte;
  say(sum), say(ftell(file)), say(fclose(file));
}

static void surroundings(int count, char **words) {
  char text[100];
  unsigned random[20000];
  while (count--) say_text(*words++);
  say(environ && *environ);
  say_text(getcwd(text, sizeof text));
  for (int stream = 0; stream < 3; stream++) say(isatty(stream)), say_error(lseek(stream, 0, SEEK_CUR) < 0);
  arc4random_buf(random, sizeof random);
  say(random[0]), say(random[19999]);
  say(time(NULL) / 1000);
  struct timespec before, after;
  clock_gettime(CLOCK_MONOTONIC, &before), usleep(20000), clock_gettime(CLOCK_MONOTONIC, &after);
  say((after.tv_sec - before.tv_sec) * 1e9 + after.tv_nsec - before.tv_nsec >= 2e7);
}

static void records(double x) {
  FILE *file = fopen("/tmp/states", "w+b");
  double state = x;
  for (int step = 0; step < 20000; step++) {
    state = sin(3 * state) + exp(-state * state) + pow(x + 1, 1.0 / (step + 1));
    fwrite(&state, sizeof state, 1, file);
  }
  say(fseek(file, -8000, SEEK_END)), say(fread(&state, sizeof state, 1, file)), say(state), say(ftell(file));
  fseek(file, 200000, SEEK_SET), fputs("after a gap", file), fflush(file);
  say_file("/tmp/states");
  say(ftruncate(fileno(file), 5000)), say(ftruncate(fileno(file), 9000)), fclose(file);
  say(rename("/tmp/states", "states")), say_file("states"), say_file("/tmp/states");
}

static void inputs(void) {
  struct stat given, made;
  say_file("in.txt"), say_file("data/large"), say_file("data/../../in.txt"), say_file("data");
  FILE *file = fopen("in.txt", "a+");
  say(ftell(file)), fputs("more\n", file), rewind(file), say(getc(file)), fclose(file);
  file = fopen("data/large", "r+b");
  fseek(file, 1048000, SEEK_SET), fprintf(file, "%2000d", 7), fclose(file);
  say_file("in.txt"), say_file("data/large");
  say(stat("model.wasm", &given)), say(stat("in.txt", &made)), say(made.st_size);
  say(made.st_mtime >= given.st_mtime), say(made.st_ino == given.st_ino);
}

static void folders(void) {
  say_error(mkdir("out", 0777)), say_error(mkdir("out", 0777)), say_error(chdir("out"));
  FILE *file = fopen("scratch", "w+");
  say_error(remove("/out")), say_error(remove("scratch")), say_error(access("scratch", F_OK));
  fputs("kept while open", file), rewind(file), say(getc(file));
  say_error(symlink("/in.txt", "link"));
  char name[100];
  for (int index = 0; index < 300; index++) sprintf(name, "result of case %d", index), close(creat(name, 0666));
  DIR *folder = opendir(".");
  int letters = 0;
  for (struct dirent *entry; (entry = readdir(folder));) letters += strlen(entry->d_name) * entry->d_type;
  say(letters);
}

int main(int count, char **words) {
  double x;
  int sample;
  if (scanf("x=%lf sample=%d", &x, &sample) != 2) return 1;
  say(getchar()), say(getchar());
  surroundings(count, words), records(x), inputs(), folders();
}
