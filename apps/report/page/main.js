
const DATA = JSON.parse(document.getElementById("data").textContent);
(DATA.page === "run" ? runPage : comparePage)(DATA);
document.body.append(
  html("footer", {}, `Spindrift ${DATA.version}. Charts by Chart.js ${Chart.version}, under the MIT licence.`));
