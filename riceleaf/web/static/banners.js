// The two banners under the buttons: what is going on, and what went wrong.
import { $ } from "./words.js";

// Without `fraction` the bar only moves to and fro. Without `stop` there is no button.
export function showWork(message, fraction, stop) {
  $("working").hidden = false;
  $("doing").textContent = message;
  if (fraction === undefined) $("progress").removeAttribute("value");
  else $("progress").value = fraction;
  $("stop").hidden = !stop;
  $("stop").onclick = stop;
}

export function hideWork() {
  $("working").hidden = true;
}

export function showTrouble(message, retry) {
  $("trouble").hidden = false;
  $("status").textContent = message;
  $("retry").hidden = !retry;
  $("retry").onclick = () => {
    hideTrouble();
    retry();
  };
}

export function hideTrouble() {
  $("trouble").hidden = true;
  $("status").textContent = "";
}
