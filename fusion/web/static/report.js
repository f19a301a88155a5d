// Draws a report's estimates from the data in the file.
"use strict";

{
  const { origin, estimates } = JSON.parse(document.getElementById("data").textContent);
  const tiles = document.getElementById("estimates");
  const view = new EstimateView(document.getElementById("estimate"), origin === null ? dateClock(false) : elapsedClock(origin));
  const choose = (name) => {
    if (estimates.length > 1) fill(tiles, ...estimates.map(({ record }) => tile(record, name)));
    view.show(estimates.find((estimate) => estimate.name === name));
  };
  onPress(tiles, "estimate", choose);
  choose(estimates[0].name);
}
