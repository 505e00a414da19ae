/* Simulates a water network with EPANET, and prints how far each observation is from the simulation.
 *
 *   echo "cast_iron=90 concrete=120 plastic=140 demand=1 decay=0.5" | model NETWORK.inp OBSERVED.csv
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "epanet2_2.h"

/* Each residual is in units of its sensor's accuracy: metres of pressure, */
#define PRESSURE_ACCURACY 0.1
/* or mg/L of chlorine. */
#define CHLORINE_ACCURACY 0.01

static EN_Project project;

#ifdef __wasi__
/* WASI's C library lacks this. The folder is private, so a count makes a name unique. */
int mkstemp(char *name) {
    static int count;
    sprintf(name + strlen(name) - 6, "%06d", count++);
    return open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
}
#endif

static void fail(const char *what, const char *detail) {
    fprintf(stderr, "%s %s\n", what, detail);
    exit(1);
}

/* Codes up to 100 are warnings, such as of a negative pressure. The residuals show those. */
static void check(int code) {
    char message[EN_MAXMSG + 1];
    if (code > 100) {
        EN_geterror(code, message, EN_MAXMSG);
        fail("EPANET:", message);
    }
}

/* Sets the demand, chlorine's decay per day, or the roughness of the pipes that are tagged with a material. */
static void set(const char *name, double value) {
    int links, found = 0;
    char tag[EN_MAXMSG + 1];
    if (!strcmp(name, "sample")) return;
    if (!strcmp(name, "demand")) {
        check(EN_setoption(project, EN_DEMANDMULT, value));
        return;
    }
    check(EN_getcount(project, EN_LINKCOUNT, &links));
    for (int link = 1; link <= links; link++) {
        check(EN_gettag(project, EN_LINK, link, tag));
        if (!strcmp(name, "decay")) check(EN_setlinkvalue(project, link, EN_KBULK, -value));
        else if (!strcmp(name, tag)) check(EN_setlinkvalue(project, link, EN_ROUGHNESS, value));
        else continue;
        found = 1;
    }
    if (!found) fail("no pipe is tagged", name);
}

/* Simulates up to a time in seconds, which is one of the network's reporting times. */
static void advance(long until) {
    static long now = -1;
    long step;
    while (now < until) {
        if (now >= 0) {
            check(EN_nextH(project, &step));
            check(EN_nextQ(project, &step));
            if (!step) fail("an observation is", "after the simulation's end");
        }
        check(EN_runH(project, &now));
        check(EN_runQ(project, &now));
    }
    if (now > until) fail("an observation is", "out of order, or between two steps");
}

int main(int count, char **words) {
    char name[64];
    double value, pressure, chlorine;
    long hour;
    int node;
    if (count != 3) fail("usage:", "model NETWORK.inp OBSERVED.csv");
    FILE *observed = fopen(words[2], "r");
    if (!observed) fail("cannot read", words[2]);
    check(EN_createproject(&project));
    check(EN_open(project, words[1], "report.txt", ""));
    while (scanf(" %63[^=]=%lf", name, &value) == 2) set(name, value);

    check(EN_openH(project));
    check(EN_initH(project, EN_NOSAVE));
    check(EN_openQ(project));
    check(EN_initQ(project, EN_NOSAVE));
    fscanf(observed, "%*s");
    printf("residuals =");
    while (fscanf(observed, "%ld,%63[^,],%lf,%lf", &hour, name, &pressure, &chlorine) == 4) {
        advance(3600 * hour);
        check(EN_getnodeindex(project, name, &node));
        check(EN_getnodevalue(project, node, EN_PRESSURE, &value));
        printf(" %.17g", (value - pressure) / PRESSURE_ACCURACY);
        check(EN_getnodevalue(project, node, EN_QUALITY, &value));
        printf(" %.17g", (value - chlorine) / CHLORINE_ACCURACY);
    }
    printf("\n");
    if (!feof(observed)) fail("a row is not hour,junction,pressure,chlorine in", words[2]);
    return 0;
}
