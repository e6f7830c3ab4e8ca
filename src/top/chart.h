/* The heap and RSS over time, side by side, with the run's marks. */
#pragma once

#include "findings/analysis.h"

enum { CHART_HEAP, CHART_RESIDENT, CHART_PLOTS };

struct chart {
    const struct analysis *analysis;
    /* For each epoch, summed over the processes that the analysis covers. */
    struct chart_epoch {
        float low[CHART_PLOTS], high[CHART_PLOTS];
        bool paused;
    } * epochs;
    float most[CHART_PLOTS], now[CHART_PLOTS];
};

void chart_init(struct chart *chart, const struct analysis *analysis);
void chart_release(struct chart *chart);

/* Draws from row `y`, in at most `height` rows. Returns how many it used. */
int chart_draw(const struct chart *chart, int y, int height);
