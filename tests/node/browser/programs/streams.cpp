// Uses C++'s streams and random numbers, and answers one line after another.

#include <cmath>
#include <iomanip>
#include <iostream>
#include <random>
#include <sstream>
#include <string>

int main() {
  const unsigned seed = std::random_device()();
  for (std::string line; std::getline(std::cin, line);) {
    std::mt19937 generator(seed);
    std::normal_distribution<double> noise(std::stod(line.substr(2)));
    std::stringstream draws;
    for (int index = 0; index < 5000; index++) draws << std::setprecision(17) << noise(generator) << '\n';
    const double size = draws.tellp();
    double sum = 0;
    draws.seekg(0);
    for (double value; draws >> value;) sum += std::tanh(value);
    std::cout << std::setprecision(17) << "residuals = " << sum << ' ' << size << std::endl;
  }
}
