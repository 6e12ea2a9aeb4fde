
const DATA = JSON.parse(document.getElementById("data").textContent);
({run: runPage, compare: comparePage, reproduce: reproducePage, explain: explainPage})[DATA.page](DATA);
document.body.append(
  html("footer", {}, `Spindrift ${DATA.version}. Charts by Chart.js ${Chart.version}, under the MIT licence.`));
