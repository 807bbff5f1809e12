// Starts the page.
//
// | Folder | Holds |
// |---|---|
// | `model` | the run's data, queries on it, and what the user has chosen |
// | `figures` | the report's figures for a stretch of time |
// | `timeline` | the plot, its controls and the details |
// | `panels` | the heading, the findings and the tabs |
//
// `html.rs` lists the modules, and serves each under `page/` through an import map.

import { byId } from "page/dom.js";
import { followAddress } from "page/model/address.js";
import { hasTimeline } from "page/model/rows.js";
import { showFindings } from "page/panels/findings.js";
import { showHeading } from "page/panels/heading.js";
import { showSlowestRank } from "page/panels/ranks.js";
import { showSelection } from "page/panels/selection.js";
import { showTabs } from "page/panels/tabs.js";
import { showDetails } from "page/timeline/details.js";
import { listenToKeys } from "page/timeline/keys.js";
import { showTitles } from "page/timeline/layout.js";
import { showMinimap } from "page/timeline/minimap.js";
import { showPlot } from "page/timeline/plot.js";
import { listenToPointer } from "page/timeline/pointer.js";
import { showToolbar } from "page/timeline/toolbar.js";

byId("loading").remove();
byId("content").hidden = false;
document.body.classList.toggle("without-timeline", !hasTimeline);

followAddress();
showHeading();
showFindings();
showSlowestRank();
showToolbar();
showTabs();
if (hasTimeline) {
  showTitles();
  showPlot();
  showMinimap();
  showDetails();
  showSelection();
  listenToPointer();
  listenToKeys();
}
