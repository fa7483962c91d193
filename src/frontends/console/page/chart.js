// A session's budgets as bars, and its tokens over time as a chart.
import { el } from './dom.js';
import { clock, counted, joined, number, size } from './format.js';
import { tokensOf } from './lines.js';

const NEARLY_SPENT = 0.8;

/** @param {Budget} budget */
const holderOf = (budget) => ({ tenant: 'tenant’s', owner: 'owner’s', rule: budget.rule })[
  budget.level];

/** @param {Budget} budget */
export function budgetBars(budget) {
  const bars = Object.entries(budget.limits ?? {}).map(([measure, limit]) => {
    const used = budget.used?.[measure] ?? 0;
    const format = ['upload', 'download'].includes(measure) ? size : number;
    const bar = el('progress', used >= limit ? 'bad' : used >= NEARLY_SPENT * limit ? 'warn' : '');
    bar.value = limit > 0 ? used / limit : 1;
    return el('label', 'budget', el('span', 'line',
      el('span', 'faint', joined(' ', holderOf(budget), measure)),
      `${format(used)} of ${format(limit)}`), bar);
  });
  return budget.rate ? [...bars, el('p', 'line',
    el('span', 'faint', joined(' ', holderOf(budget), 'rate')), budget.rate)] : bars;
}

/** @param {string} tag @param {Record<string, string>} attributes */
function shape(tag, attributes) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  return node;
}

/**
 * The running total of the calls' tokens, under a line at the session's own budget.
 * @param {Line[]} calls each have `usage`, and are in order @param {Budget[]} budgets
 */
export function tokenChart(calls, budgets) {
  // A budget that starts again is no bound on a running total, so it has only its bar.
  const limit = budgets.find((each) =>
    each.level === 'profile' && each.limits?.tokens && !each.resets_at)?.limits?.tokens;
  const total = calls.reduce((sum, line) => sum + tokensOf(line), 0);
  const [first, last] = [calls[0].ts, calls[calls.length - 1].ts];
  const span = Math.max(Date.parse(last) - Date.parse(first), 1);
  /** @param {number} tokens */
  const y = (tokens) => (100 - 96 * tokens / Math.max(total, limit ?? 0, 1)).toFixed(1);
  let sum = 0;
  const steps = calls.map((line) => {
    sum += tokensOf(line);
    return `H${(4 + 88 * (Date.parse(line.ts) - Date.parse(first)) / span).toFixed(1)}V${y(sum)}`;
  }).join('');
  const words = `${counted(total, 'token')} in ${counted(calls.length, 'call')}`;
  const chart = shape('svg', {
    viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img',
    'aria-label': joined(', against a budget of ', words, limit ? number(limit) : ''),
  });
  chart.append(shape('path', { class: 'area', d: `M0 100${steps}H100V100Z` }),
    shape('path', { class: 'curve', d: `M0 100${steps}H100` }),
    ...limit ? [shape('path', { class: 'limit', d: `M0 ${y(limit)}H100` })] : []);
  return el('figure', 'chart',
    el('figcaption', 'line', el('strong', '', words),
      el('span', 'faint', limit ? `┄ budget ${number(limit)}` : '')),
    chart, el('div', 'line faint', el('span', '', clock(first)), el('span', '', clock(last))));
}
